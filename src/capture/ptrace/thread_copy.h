/* A stopped thread's registers and stack, copied so that it can go on before they are unwound. */
#pragma once

#include "capture/inject/tracee.h"
#include "capture/python/interpreters.h"
#include "unwind/snapshot.h"

struct thread_copy {
    pid_t tid;
    int64_t time_ns;
    bool in_kernel;
    struct registers registers;
    struct buffer stack;
    u64_vector chain;
    struct python_reading python;
};

/* Go needs the chain of frame pointers, which leads from a system stack to the goroutine's. */
struct thread_copy thread_copy_take(const struct tracee *tracee, const struct paused_thread *thread,
                                    size_t stack_size, bool with_chain);
/* It points into the copy. */
struct snapshot thread_copy_snapshot(const struct thread_copy *copy, pid_t pid);
void thread_copy_deinit(struct thread_copy *copy);
