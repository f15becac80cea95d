/* What any process has used, as /proc tells it to the process itself or to the recorder. */
#pragma once

#include <sys/types.h>

#include "runtime/figures/metric_rates.h"

struct process_usage {
    char name[16];
    pid_t parent;
    int64_t birth_ns; /* CLOCK_BOOTTIME, rounded down to a tick */
    bool has_exited;

    uint64_t user_ns; /* these two are whole ticks too */
    uint64_t system_ns;
    uint64_t minor_faults;
    uint64_t major_faults;
    uint64_t threads;
    uint64_t resident_bytes;

    /* /proc has these only for each thread, so the caller fills them in. */
    uint64_t voluntary_switches;
    uint64_t involuntary_switches;

    /* Another user's process shows neither of these. */
    bool has_descriptors;
    uint64_t descriptors;
    bool has_transfers;
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t disk_read_bytes;
    uint64_t disk_written_bytes;
};

/* Up to `resident_bytes`. A pid of 0 is this process. False if it has gone. */
bool process_usage_read(pid_t pid, struct process_usage *usage);
/* The descriptors and transfers. */
void process_usage_read_files(pid_t pid, struct process_usage *usage);
/* Only that figure, which takes no longer with many threads. False if it has no memory. */
bool process_usage_read_resident(pid_t pid, struct process_usage *usage);
void snapshot_add_usage(struct metric_snapshot *snapshot, const struct process_usage *usage,
                        bool is_from_zero);
