/* Hooks each module for calls. The caller holds the loader's lock. */
#pragma once

#include "runtime/core/plan_installer.h"

/* False if calls are not followed. */
bool calls_start(void);
void calls_hook_module(struct ring_writer *writer, const struct wire_module *module, size_t size,
                       struct installed_hooks *hooks);
/* For a module that has been unloaded. */
void calls_forget_module(const struct installed_hooks *hooks);
/* For a signal stack that was set without the libc function that is hooked. */
void calls_note_signal_stack(const stack_t *stack);
void calls_stop_thread(void);
