/* What the heap sampler keeps for each thread. Zeroed, it is ready. */
#pragma once

#include "runtime/core/ring_writer.h"

struct heap_thread {
    /* Bytes to the next sample. 0 until the first call, and always when every block is recorded. */
    uint64_t countdown;
    /* With the countdown, tells whether any allocation was counted between two moments. */
    uint64_t slow_calls;
    /* NULL until attached. The fast path needs no check: the countdown is 0 while this is NULL. */
    struct heap_tally *tally;
    /*
     * An allocator may call its own public functions, as when its malloc calls memalign, and so
     * re-enter our wrappers. Only the program's call should count. So a wrapper stores its stack
     * pointer here while the allocator runs, and a call from just below that is nested. Unlike a
     * flag, this recovers after a longjmp out of the allocator.
     */
    uintptr_t outer_hook;
    /* The same for operator new. It runs the program's new-handler, whose blocks do count. */
    uintptr_t operator_new_hook;
    uint64_t random_state; /* 0 until the countdown has been drawn */
    struct ring_writer writer;
    volatile bool is_paused;
    /* A signal handler that allocates may find its thread in here, with a lock or half a record. */
    volatile bool is_busy;
    bool is_exiting;
};

#pragma GCC visibility push(hidden)
#ifdef INJECTED
__attribute__((const)) struct heap_thread *injected_heap_thread(void);
#define this_heap (*injected_heap_thread())
#else
extern THREAD_LOCAL struct heap_thread this_heap;
#endif
#pragma GCC visibility pop
