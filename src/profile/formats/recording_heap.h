/* Replays a recording's allocations and frees, to estimate what was allocated and is in use. */
#pragma once

#include "profile/formats/parse_options.h"
#include "profile/formats/recording_stacks.h"
#include "recording/reader.h"

struct heap_change {
    uint32_t tally;
    long double objects;
    long double bytes;
};

struct heap_replay {
    struct time_window window;
    struct heap_moment moment;
    uint64_t period;
    struct type_group group;

    uint64_t recording_id;
    struct map live; /* an allocation's sequence number to its index in `blocks` */
    VECTOR(struct live_block {
        uint64_t size;
        double weight;
        uint32_t tally;
    }) blocks;
    u32_vector spare_blocks;
    VECTOR(struct heap_change) groups; /* what is in use of each */
    struct map group_places;           /* a tally to one more than its index in those */
    bool has_kind[HEAP_EVENT_KINDS];

    uint64_t event_count;
    long double bytes_in_use;
    struct heap_peak {
        long double bytes;
        uint64_t event_count;
        int64_t time_ns;
    } peak;
};

/* To find the peak, this reads the recording once by itself. */
void heap_replay_init(struct heap_replay *replay, struct text bytes, struct time_window window,
                      struct heap_moment moment);
/* Whether the figures depend on the events of the chunk that has this outline. */
bool heap_replay_needs(const struct heap_replay *replay, const struct chunk_outline *outline);
/* Adds the current chunk's events to the tallies. */
void heap_replay_chunk(struct heap_replay *replay, const struct recording_reader *reader,
                       struct recording_stacks *stacks);
/* Says which moment the figures are of, and what they count twice. */
void heap_replay_explain(const struct heap_replay *replay, struct profile *profile,
                         struct warnings *warnings);
void heap_replay_deinit(struct heap_replay *replay);
