/*
 * A row for each release of Go, with the layouts of the runtime's structures that have no type
 * descriptor in a program. A row is only a claim: its users check it against the program's code.
 */
#pragma once

#include "symbols/elf_file.h"

enum {
    GO_GENERATIONS = 3,
    GO_PAUSES = 256,
    GO_PHASE_TIMES = 4,
};

/* All but the sizes and counts are offsets, of 8-byte numbers unless they say otherwise. */
struct go_release {
    int minor; /* 26 for Go 1.26 */
    struct {
        uint32_t size;
        uint32_t generations;
        uint32_t current_generation; /* 4 bytes */
        uint32_t collections;        /* 4 bytes */
        uint32_t paused_ns;
        uint32_t pauses;     /* of collection N, counted from 0, at N % GO_PAUSES */
        uint32_t pause_ends; /* likewise, since the Unix epoch */
        uint32_t last_end;
    } memstats;
    /* runtime.heapStatsDelta */
    struct {
        uint32_t size;
        uint32_t class_count;
        uint32_t tiny_count;
        struct go_side {
            uint32_t large_bytes;
            uint32_t large_count;
            uint32_t small_counts;
        } allocated, freed;
    } generation;
    /* runtime.sched; its counts have 4 bytes */
    struct {
        uint32_t own_goroutines;
        uint32_t spare_lock;
        uint32_t spare_goroutines[2]; /* 0 for none */
    } scheduler;
    uint32_t profile_cycle_size; /* of runtime.memRecordCycle */
    bool has_list_of_labels;     /* and not a map */
    /* In runtime.work: when a collection's first pause began and ended, and then its second. */
    uint32_t phase_times[GO_PHASE_TIMES];
    /* runtime.pollDesc */
    struct {
        uint32_t descriptor;
        uint32_t reader;
        uint32_t writer;
    } poll;
};

struct error *go_release_of(const struct elf_file *file, const struct go_release **release);
