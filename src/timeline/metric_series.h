/* A recording's metrics: period by period, or gathered into a series for each process and name. */
#pragma once

#include "base/map.h"
#include "recording/chunk.h"

struct metric_period {
    uint64_t recording_id;
    const struct chunk *chunk; /* has its strings and its points */
    const struct chunk_metrics *metrics;
};

/* Returns false to stop the reading. */
typedef bool metric_visitor(void *context, const struct metric_period *period);

/* In recorded order, and in the memory of one chunk. The recorder's notices become warnings. */
struct error *metrics_read(struct text recording, metric_visitor *visit, void *context,
                           struct warnings *warnings);

struct metric_value {
    int64_t time_ns; /* the end of the period, from the start of its recording */
    int64_t period_ns;
    double value;
};

struct metric_series {
    string_id name;
    VECTOR(struct metric_value) values;
};

struct metric_process {
    uint64_t recording_id;
    uint32_t pid;
    string_id name; /* the last that it had */
    int64_t begin_ns;
    int64_t end_ns;
    size_t period_count;
    VECTOR(struct metric_series) series; /* in order of appearance */
};

/* Zeroed, it is empty. */
struct metric_history {
    struct string_table strings;
    VECTOR(struct metric_process) processes; /* in order of appearance */
    struct id_index process_index;
    struct map series_index; /* a process's index and a name, to one more than the series' index */
};

/* A metric_visitor, whose context is the history. */
bool metric_history_add(void *history, const struct metric_period *period);
/* NULL if the process has none. */
const struct metric_series *metric_series_named(const struct metric_history *history,
                                                const struct metric_process *process,
                                                string_id name);
void metric_history_deinit(struct metric_history *history);
