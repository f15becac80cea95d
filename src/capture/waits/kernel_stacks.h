/* Reads where in the kernel a thread is blocked. Only root may. */
#pragma once

#include "base/map.h"
#include "capture/waits/thread_probe.h"
#include "unwind/unwinder.h"

/* Zeroed, it is ready. */
struct kernel_stacks {
    bool is_denied;
    struct map known; /* by the caller's key: a code_frame_vector */
};

/*
 * Appends the frames, innermost first, unless the thread has run since it had had `runs`. Waits
 * with one `key` are taken to block at one place, and only the first is read. 0 is no key.
 */
void kernel_stacks_read(struct kernel_stacks *stacks, struct module *kernel,
                        struct thread_probe *probe, uint64_t runs, uint64_t key,
                        code_frame_vector *frames);
void kernel_stacks_deinit(struct kernel_stacks *stacks);
