/* Asks the recorder for a module's plan of hooks, and applies it. The caller holds the loader's
 * lock. */
#pragma once

#include "runtime/core/ring_writer.h"

struct installed_hooks {
    bool was_planned;
    uint64_t system_start; /* 0 unless it is a system library */
    uint64_t system_end;
    void *thunks;
    size_t thunks_size;
};

/* `addends` has one for each enum fixup_kind. This fills in those that depend on the module. */
void plan_install(struct ring_writer *writer, const struct wire_module *module, size_t size,
                  struct installed_hooks *hooks, uint64_t *addends);
/* Once the modules that the program starts with are hooked for calls. */
void plan_report_ready(struct ring_writer *writer);
