/* Reads the kernel's rings, one for each processor, as one sequence in order of time. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "capture/perf/perf_events.h"

/* The record begins with its header, and lasts until this returns. */
typedef void perf_record_taker(void *context, struct cursor record, const struct perf_ring *ring);

void perf_rings_read(const struct perf_events *events, int64_t until_ns, perf_record_taker *take,
                     void *context);
/* The bytes that wait in the fullest ring. */
uint64_t perf_rings_most_unread(const struct perf_events *events);
/*
 * For another thread than the one that reads the ring. The last sample after `position`, which it
 * moves to the ring's head. Empty if there is none that is unread.
 */
struct cursor perf_ring_peek_newest_sample(const struct perf_ring *ring, uint64_t *position,
                                           struct buffer *unwrapped);
