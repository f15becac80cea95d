/* Gives each event of a perf.data its stream of samples. */
#pragma once

#include "capture/collect/collector.h"
#include "import/perf/header.h"

/* Whether its samples are taken as a thread is switched out. */
bool perf_event_is_switch(const struct perf_file_header *header,
                          const struct perf_file_event *event);
/* Whether it is only there to have other records written. */
bool perf_event_is_dummy(const struct perf_file_event *event);
/* NULL if the collector has no room. */
struct sample_stream *perf_event_open_stream(struct collector *collector,
                                             const struct perf_file_header *header,
                                             const struct perf_file_event *event);
