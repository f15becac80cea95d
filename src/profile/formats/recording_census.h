/* Finds the goroutines that were alive at a moment, from a recording's censuses of them. */
#pragma once

#include "profile/formats/parse_options.h"
#include "profile/formats/recording_stacks.h"

/* Set the times with census_replay_init. */
struct census_replay {
    int64_t from_ns; /* 0: nothing is subtracted */
    int64_t at_ns;
    bool is_at_very_end;
    struct map processes; /* by recording and pid */
    bool keeps_log;
    VECTOR(struct census_entry {
        int64_t time_ns;
        uint64_t process; /* a key of `processes` */
        uint64_t goroutines;
        uint32_t tally;
    }) log;
};

void census_replay_init(struct census_replay *replay, struct time_window window,
                        struct heap_moment moment);
/* Whether the figures depend on the chunk that has this outline. */
bool census_replay_needs(const struct census_replay *replay, const struct chunk *outline);
void census_replay_chunk(struct census_replay *replay, uint64_t recording_id,
                         const struct chunk_samples *stream, struct recording_stacks *stacks,
                         struct type_group *group);
/* Starts again for other times, and takes the censuses from the log. */
void census_replay_recall(struct census_replay *replay, struct time_window window,
                          struct heap_moment moment);
/* Adds to the tallies, and says which moment they are of. */
void census_replay_finish(const struct census_replay *replay, struct recording_stacks *stacks,
                          bool is_shown);
void census_replay_deinit(struct census_replay *replay);
