/* Makes waits of a perf.data's switch records. */
#pragma once

#include "capture/collect/collector.h"
#include "import/perf/records.h"

/* Zeroed, it is ready. */
struct perf_switches {
    struct sample_stream *stream; /* NULL until there is one */
    struct map threads;           /* by tid */
};

/* The collector has just added a sample that was taken as the thread was switched out. */
void perf_switches_note_stack(struct perf_switches *switches, const struct collector *collector,
                              pid_t tid);
void perf_switches_add(struct perf_switches *switches, struct collector *collector,
                       const struct perf_file_record *record);
/* Ends the waits that last to the end of the file. */
void perf_switches_finish(struct perf_switches *switches, struct collector *collector);
void perf_switches_deinit(struct perf_switches *switches);
