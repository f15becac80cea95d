#include "timeline/metric_series.h"

#include "recording/notices.h"
#include "recording/reader.h"

struct error *metrics_read(struct text recording, metric_visitor *visit, void *context,
                           struct warnings *warnings)
{
    if (!recording_is_within(recording) && !recording_starts(recording))
        return error_new("it is not a recording");
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, recording, warnings);
    CLEANUP(notice_set_deinit) struct notice_set notices = {0};
    while (recording_reader_next(&reader)) {
        const struct chunk *chunk = &reader.chunk;
        notice_set_add_chunk(&notices, chunk);
        vector_each (metrics, &chunk->metrics)
            if (!visit(context, &(struct metric_period){.recording_id = reader.recording_id,
                                                        .chunk = chunk,
                                                        .metrics = metrics}))
                return NULL;
    }
    notice_set_summarize(&notices, AFFECTS_METRICS, warnings);
    return recording_reader_finish(&reader);
}

static uint32_t process_index(struct metric_history *history, const struct metric_period *period)
{
    const struct chunk_metrics *metrics = period->metrics;
    uint64_t hash = hash_pair(period->recording_id, metrics->pid);
    id_index_each (candidate, &history->process_index, hash) {
        const struct metric_process *process = &vector_at(&history->processes, candidate.id);
        if (process->recording_id == period->recording_id && process->pid == metrics->pid)
            return candidate.id;
    }
    id_index_add(&history->process_index, hash, history->processes.count);
    vector_push(&history->processes,
                {.recording_id = period->recording_id, .pid = metrics->pid, .begin_ns = INT64_MAX});
    return (uint32_t)history->processes.count - 1;
}

bool metric_history_add(void *context, const struct metric_period *period)
{
    struct metric_history *history = context;
    const struct chunk_metrics *metrics = period->metrics;
    const struct string_table *strings = &period->chunk->strings;
    uint32_t index = process_index(history, period);
    struct metric_process *process = &vector_at(&history->processes, index);
    process->name =
        string_table_add(&history->strings, string_table_text(strings, metrics->process_name));
    process->begin_ns =
        LESSER(process->begin_ns, GREATER(metrics->time_ns - metrics->period_ns, 0));
    process->end_ns = GREATER(process->end_ns, metrics->time_ns);
    process->period_count++;
    for (uint32_t i = 0; i < metrics->point_count; i++) {
        struct chunk_point point = vector_at(&period->chunk->points, metrics->first_point + i);
        string_id name =
            string_table_add(&history->strings, string_table_text(strings, point.name));
        struct map_entry *entry = map_insert(&history->series_index, map_key_pair(index, name));
        if (!entry->number) {
            vector_push(&process->series, {name});
            entry->number = process->series.count;
        }
        struct metric_series *series = &vector_at(&process->series, entry->number - 1);
        vector_push(
            &series->values,
            {.time_ns = metrics->time_ns, .period_ns = metrics->period_ns, .value = point.value});
    }
    return true;
}

const struct metric_series *metric_series_named(const struct metric_history *history,
                                                const struct metric_process *process,
                                                string_id name)
{
    uint32_t index = (uint32_t)(process - history->processes.items);
    const struct map_entry *entry = map_find(&history->series_index, map_key_pair(index, name));
    return entry ? &process->series.items[entry->number - 1] : NULL;
}

void metric_history_deinit(struct metric_history *history)
{
    vector_each (process, &history->processes) {
        vector_each (series, &process->series)
            vector_free(&series->values);
        vector_free(&process->series);
    }
    vector_free(&history->processes);
    id_index_deinit(&history->process_index);
    map_deinit(&history->series_index);
    string_table_deinit(&history->strings);
}
