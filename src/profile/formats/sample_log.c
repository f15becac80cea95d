#include "profile/formats/sample_log.h"

void sample_log_begin_run(struct sample_log *log, int64_t period)
{
    vector_push(&log->runs, {.first_ns = INT64_MAX,
                             .last_ns = INT64_MIN,
                             .period = period,
                             .start = log->bytes.count,
                             .end = log->bytes.count});
    log->previous_ns = 0;
}

void sample_log_add(struct sample_log *log, const struct chunk_sample *sample, uint32_t tally)
{
    struct sample_run *run = &vector_last(&log->runs);
    run->first_ns = LESSER(run->first_ns, sample->time_ns - sample->length_ns);
    run->last_ns = GREATER(run->last_ns, sample->time_ns);
    buffer_add_zigzag(&log->bytes,
                      (int64_t)((uint64_t)sample->time_ns - (uint64_t)log->previous_ns));
    buffer_add_varint(&log->bytes, (uint64_t)sample->length_ns);
    buffer_add_varint(&log->bytes, sample->weight);
    buffer_add_varint(&log->bytes, tally);
    log->previous_ns = sample->time_ns;
    run->end = log->bytes.count;
}

void sample_log_recall(const struct sample_log *log, struct time_window window,
                       struct tally *tallies)
{
    vector_each (run, &log->runs) {
        if (run->start == run->end || run->first_ns > window.to_ns ||
            (window.from_ns && run->last_ns < window.from_ns))
            continue;
        struct cursor cursor = cursor_over(log->bytes.items + run->start, run->end - run->start);
        for (struct chunk_sample sample = {0}; cursor_left(&cursor);) {
            sample.time_ns = (int64_t)((uint64_t)sample.time_ns + (uint64_t)cursor_zigzag(&cursor));
            sample.length_ns = (int64_t)cursor_varint(&cursor);
            uint64_t weight = cursor_varint(&cursor);
            tally_add_sample(&tallies[cursor_varint(&cursor)], weight,
                             share_in_window(window, &sample), run->period);
        }
    }
}

void sample_log_deinit(struct sample_log *log)
{
    vector_free(&log->runs);
    buffer_deinit(&log->bytes);
}
