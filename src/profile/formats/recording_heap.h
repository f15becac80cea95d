/* Replays a recording's allocations and frees, to estimate what was allocated and is in use. */
#pragma once

#include "profile/formats/parse_options.h"
#include "profile/formats/recording_resident.h"
#include "profile/formats/recording_stacks.h"
#include "recording/reader.h"

struct heap_change {
    uint32_t tally;
    long double objects;
    long double bytes;
    uint32_t process; /* in the resident_replay; NO_PROCESS for a pool's block */
};

struct heap_replay {
    struct time_window window;
    struct heap_moment moment;
    uint64_t period;
    struct type_group group;
    struct type_group mapped;
    struct map held; /* a tally of `mapped` to its bytes now */
    struct resident_replay resident;

    uint64_t recording_id;
    struct map live; /* an allocation's sequence number to its index in `blocks` */
    VECTOR(struct live_block {
        uint64_t size;
        double weight;
        uint32_t tally;
        uint32_t process;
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

    bool keeps_log;
    VECTOR(struct heap_step {
        int64_t time_ns;
        double objects;
        double bytes; /* of a reading, what is resident */
        uint32_t tally;
        uint32_t process;
        uint8_t kind;
    }) log; /* what each event did, for heap_replay_recall */
};

/* To find the peak, this reads the recording once by itself. */
void heap_replay_init(struct heap_replay *replay, struct text bytes, struct time_window window,
                      struct heap_moment moment);
/* Whether the figures depend on the events of the chunk that has this outline. */
bool heap_replay_needs(const struct heap_replay *replay, const struct chunk_outline *outline);
/* Adds the current chunk's events to the tallies. */
void heap_replay_chunk(struct heap_replay *replay, const struct recording_reader *reader,
                       struct recording_stacks *stacks);
/* Adds to the tallies again, from the log, as if for another window. The moment is no peak. */
void heap_replay_recall(struct heap_replay *replay, struct time_window window,
                        struct heap_moment moment, struct recording_stacks *stacks);
/* Says which moment the figures are of, and what they count twice. */
void heap_replay_explain(const struct heap_replay *replay, struct profile *profile,
                         struct warnings *warnings);
/* For a report of one of its types: what the heap's total leaves out. */
void heap_replay_explain_rest(const struct heap_replay *replay, struct profile *profile);

static inline bool heap_replay_has_mappings(const struct heap_replay *replay)
{
    return replay->has_kind[HEAP_MAPPINGS_ARE_RECORDED] || replay->has_kind[HEAP_MAPPED];
}

void heap_replay_deinit(struct heap_replay *replay);
