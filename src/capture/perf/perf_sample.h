/* Decodes perf's samples, and the ends of its other records, by the fields that the event has. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "unwind/snapshot.h"

/* The part of a perf_event_attr that lays records out. */
struct perf_layout {
    uint64_t sample_type;
    uint64_t read_format;
    uint64_t branch_sample_type;
    uint64_t user_registers;
};

/* That of the samples which perf_events.c asks for. */
struct perf_layout perf_recorders_layout(void);

/* It points into the record. What the event lacks is 0. */
struct perf_sample {
    uint64_t address; /* of the instruction */
    pid_t pid;
    pid_t tid;
    int64_t time_ns;
    uint64_t event;
    uint64_t period;
    /* Each has the program counter, and then return addresses. */
    const uint64_t *kernel_chain;
    size_t kernel_depth;
    const uint64_t *user_chain;
    size_t user_depth;
    bool has_snapshot;
    struct snapshot snapshot;
};

/* `body` follows the record's header, and is aligned. False if it is too short. */
bool perf_sample_read(const struct perf_layout *layout, struct cursor body,
                      struct perf_sample *sample);
/* Only the thread, the time and the event, for a record of any type. */
void perf_record_read_ids(const struct perf_layout *layout, uint32_t type, struct cursor body,
                          struct perf_sample *ids);
/* Where in one of the recorder's records its time is, by which they are to be put in order. */
size_t perf_record_time_offset(struct perf_event_header header);
