/* Decodes a sample that has the fields which perf_events.c asks for. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "unwind/snapshot.h"

/* It points into the record. */
struct perf_sample {
    pid_t pid;
    pid_t tid;
    int64_t time_ns;
    uint64_t event;
    const uint64_t *kernel_chain;
    size_t kernel_depth;
    bool has_snapshot;
    struct snapshot snapshot;
};

/* `body` follows the record's header. */
void perf_sample_read(struct cursor body, struct perf_sample *sample);
/* Where in a record its time is, by which records are to be put in order. */
size_t perf_record_time_offset(struct perf_event_header header);
