/* What dwell reads of a runtime.g, and of the threads that run goroutines. */
#pragma once

#include "capture/go/go_process.h"
#include "capture/session/thread_ids.h"

enum goroutine_state {
    GOROUTINE_DEAD, /* the runtime keeps its g for a later one */
    GOROUTINE_RUNNING,
    GOROUTINE_IN_CALL, /* of the kernel or of C: it waits if its thread does */
    GOROUTINE_RUNNABLE,
    GOROUTINE_PARKED,
};

/* It has no padding. Two readings that are equal are of one stop, so its stack has not changed. */
struct goroutine {
    uint64_t id;
    uint64_t stack_low;
    uint64_t stack_high;
    uint64_t sp; /* these two are 0 while it runs */
    uint64_t pc;
    uint64_t link;    /* the link register, if it stopped before making its frame */
    uint64_t creator; /* the return address of the `go` statement */
    uint64_t start;   /* the entry of its function */
    uint64_t labels;
    uint32_t state;
    uint16_t wait_reason;
    uint16_t switch_count; /* it wraps */
};

struct goroutine goroutine_decode(const struct go_runtime_layout *layout, const void *bytes);
bool goroutine_read(const struct go_process *process, uint64_t address,
                    struct goroutine *goroutine);

/* Zeroed, it knows none. */
struct go_threads {
    struct map by_tid; /* to the address of its runtime.m */
    struct thread_ids local_ids;
    uint64_t first; /* of the runtime's list, when that was last read and all had started */
};

/* False for a thread that C has started, and that has never run Go. */
bool go_threads_has(struct go_threads *threads, const struct go_process *process, pid_t tid);
/* The address of the goroutine that the thread has now, or 0. */
uint64_t go_threads_goroutine(struct go_threads *threads, const struct go_process *process,
                              pid_t tid);
void go_threads_deinit(struct go_threads *threads);
