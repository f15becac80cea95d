/*
 * Where a Go program's runtime keeps what dwell reads. It needs no symbols or DWARF, and nothing is
 * guessed: variables are found from the code (globals.h), and fields from the program's own type
 * descriptors, or from the release's row if the code confirms that.
 */
#pragma once

#include "base/string_table.h"
#include "symbols/go_releases.h"

/* Each is refused by itself. */
enum go_feature {
    GO_GOROUTINES,
    GO_HEAP,
    GO_METRICS,
    GO_COLLECTIONS,
    GO_FEATURES
};

enum {
    MAX_GOROUTINE_SIZE = 1024,
    MAX_GO_SIZE_CLASSES = 256,
};

/* Addresses are the file's own, and are 0 for what was not found. */
struct go_runtime_layout {
    const struct go_release *release;
    char *refusals[GO_FEATURES]; /* NULL if the feature works */
    uint64_t start_time;         /* tells one run of the runtime from the next */
    uint64_t type_names;         /* see struct go_types */

    uint64_t goroutines; /* a slice of pointers */
    uint64_t threads;    /* the head of a list */
    /* Offsets in runtime.g. */
    struct {
        uint64_t size, stack_low, stack_high, thread, sp, pc, link, call_sp, call_pc, status, id,
            wait_reason, switch_count, creator, start, labels;
    } g;
    /* In runtime.m. */
    struct {
        uint64_t id, goroutine, next;
    } m;
    /* The code of pprof.Do, if the program has it; and where its frame has the new context. */
    struct {
        uint64_t start, size, context;
    } labelling;
    struct string_table wait_reasons; /* by their numbers */

    uint64_t processors; /* a slice of pointers */
    struct {
        uint64_t cache, spare_goroutines;
    } p;

    uint64_t heap_buckets;
    uint64_t heap_rate;
    bool has_c_code;
    bool reads_own_heap_profile; /* otherwise the linker has switched its sampling off */
    uint64_t heap_off_flag;      /* by which it has; 1 byte, and optional */
    uint64_t heap_rate_constant; /* 4 bytes of code, from which an old runtime sets the rate */
    struct {
        uint64_t countdown;
        uint64_t rate; /* from Go 1.24 */
    } cache;

    uint64_t memstats;
    uint64_t scheduler;
    uint16_t class_sizes[MAX_GO_SIZE_CLASSES];
    uint64_t collector; /* runtime.work */
};

void go_runtime_layout_init(struct go_runtime_layout *layout, const struct elf_file *file);
/* Refuses every feature. */
void go_runtime_layout_refuse(struct go_runtime_layout *layout, const char *reason);
void go_runtime_layout_deinit(struct go_runtime_layout *layout);
