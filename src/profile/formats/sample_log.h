/* The times and tallies of a recording's samples, packed, so that any range is quickly summed. */
#pragma once

#include "profile/formats/parse_options.h"
#include "profile/formats/recording_stacks.h"

/* Zeroed, it is empty. */
struct sample_log {
    VECTOR(struct sample_run {
        int64_t first_ns;
        int64_t last_ns;
        int64_t period;
        size_t start; /* in `bytes` */
        size_t end;
    }) runs;
    struct buffer bytes;
    int64_t previous_ns;
};

/* How much of a sample is in the window, from 0 to 1. */
static inline long double share_in_window(struct time_window window,
                                          const struct chunk_sample *sample)
{
    if (!sample->length_ns)
        return time_window_holds(window, sample->time_ns);
    int64_t begin_ns = GREATER(sample->time_ns - sample->length_ns, window.from_ns);
    int64_t end_ns = LESSER(sample->time_ns, window.to_ns);
    return end_ns > begin_ns ? (long double)(end_ns - begin_ns) / sample->length_ns : 0;
}

/* A range passes over the runs that are outside it. */
void sample_log_begin_run(struct sample_log *log, int64_t period);
void sample_log_add(struct sample_log *log, const struct chunk_sample *sample, uint32_t tally);
/* Adds the samples of the window to their tallies. */
void sample_log_recall(const struct sample_log *log, struct time_window window,
                       struct tally *tallies);
void sample_log_deinit(struct sample_log *log);
