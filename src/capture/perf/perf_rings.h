/* Reads the kernel's rings, one for each processor, as one sequence in order of time. */
#pragma once

#include "base/cursor.h"
#include "capture/perf/perf_events.h"

/* The record begins with its header, and lasts until this returns. */
typedef void perf_record_taker(void *context, struct cursor record, uint32_t processor);

void perf_rings_read(const struct perf_events *events, int64_t until_ns, perf_record_taker *take,
                     void *context);
/* The bytes that wait in the fullest ring. */
uint64_t perf_rings_most_unread(const struct perf_events *events);
