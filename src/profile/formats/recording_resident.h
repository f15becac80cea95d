/* Sets a recording's heap beside its processes' resident memory, and says where the rest is. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"
#include "recording/chunk.h"

/* Zeroed, it is ready. */
struct resident_replay {
    struct map places; /* a process to one more than its index in `processes` */
    VECTOR(struct process_memory {
        long double heap_in_use; /* now */
        long double heap_at_reading;
        uint64_t parts[RESIDENT_PARTS];
        int64_t reading_ns; /* 0: there has been none */
        bool has_ended;
    }) processes;
};

/* An index in `processes`. */
uint32_t resident_replay_process(struct resident_replay *replay, uint64_t recording_id,
                                 uint32_t pid);
/* For a HEAP_RESIDENT event that is not after the moment of the report. */
void resident_replay_reading(struct resident_replay *replay, uint32_t process,
                             const struct chunk_heap_event *event);
/* `misses_past`: blocks that are older than the recording are in the heap too. */
void resident_replay_explain(const struct resident_replay *replay, struct profile *profile,
                             bool misses_past);
void resident_replay_deinit(struct resident_replay *replay);
