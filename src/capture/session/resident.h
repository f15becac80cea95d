/*
 * Reads what each process's resident memory consists of, for a heap report to set beside its total.
 *
 * /proc/PID/smaps walks the page tables, which takes milliseconds for each gigabyte. So a worker
 * reads it, and less often the longer that takes.
 */
#pragma once

#include "capture/collect/collector.h"

/* Set the collector, and zero the rest. */
struct resident_source {
    struct collector *collector;
    struct worker worker;
    int64_t next_reading_ns;
};

/* Call it every round. */
void resident_source_poll(struct resident_source *source);
/* Reads the processes that still run, and waits for that. */
void resident_source_finish(struct resident_source *source);
void resident_source_deinit(struct resident_source *source);
