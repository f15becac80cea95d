/* Turns perf's records into processes, mappings and samples, wherever the records come from. */
#pragma once

#include <linux/perf_event.h>

#include "capture/collect/collector.h"
#include "capture/perf/overflow.h"
#include "capture/perf/sample_watch.h"

/* Zeroed, it is ready. */
struct perf_converter {
    /* A thread that starts while dwell attaches can both inherit an event and be given its own. */
    bool may_repeat;
    struct map first_events; /* (thread, stream, processor) to the one event that counts */
    uint32_t processors_seen;
    /* For the events of --event. An id maps to an index in `streams`. */
    const struct map *counted_by_id;
    VECTOR(struct sample_stream *) streams;
    struct sample_watch watch;
    struct overflow_watch overflow;
};

/* `record` begins with its header, and has the fields that perf_events.c asks for. */
void perf_convert_record(struct perf_converter *converter, struct collector *collector,
                         struct cursor record, const struct perf_ring *ring);
void perf_converter_deinit(struct perf_converter *converter);

/* These two are for records with any fields. This is for a name, a fork or an exit. */
void perf_convert_task_record(struct collector *collector, struct perf_event_header header,
                              struct cursor body, int64_t time_ns);
/* For either type of mapping. Its path points into the body. */
struct proc_mapping perf_mapping_read(struct perf_event_header header, struct cursor body,
                                      pid_t *pid);
