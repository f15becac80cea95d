/* Turns perf's records into processes, mappings and samples, wherever the records come from. */
#pragma once

#include <linux/perf_event.h>

#include "capture/collect/collector.h"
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
};

/* `record` begins with its header, and has the fields that perf_events.c asks for. */
void perf_convert_record(struct perf_converter *converter, struct collector *collector,
                         struct cursor record, uint32_t processor);
void perf_converter_deinit(struct perf_converter *converter);
