/* Asks the recorder for each module's plan, and applies it. The caller holds the loader's lock. */
#pragma once

#include "runtime/core/ring_writer.h"

struct installed_hooks {
    bool was_planned;
    uint64_t system_start; /* its range in system_code.h, or 0 */
    void *thunks;
    size_t thunks_size;
};

/* False if calls are not followed. */
bool calls_start(void);
void calls_hook_module(struct ring_writer *writer, const struct wire_module *module, size_t size,
                       struct installed_hooks *hooks);
/* Once the modules that the program starts with are hooked. */
void calls_report_ready(struct ring_writer *writer);
/* For a module that has been unloaded. */
void calls_forget_module(const struct installed_hooks *hooks);
/* For a signal stack that was set without the libc function that is hooked. */
void calls_note_signal_stack(const stack_t *stack);
void calls_stop_thread(void);
