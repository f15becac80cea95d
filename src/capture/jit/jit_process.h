/* A process that may generate code: finds out whether it does, and guides the unwinder there. */
#pragma once

#include "capture/jit/jit_code.h"

/* Set the pid, and zero the rest. Only the drain thread uses it. */
struct jit_process {
    pid_t pid;
    struct module *code; /* NULL until it is known to have some */
    struct code_region engine;
    struct jit_guide guide;
    int64_t next_search_ns;
    int64_t search_interval_ns;
    bool knows_flags;
    struct map rules; /* by address */
    int64_t rules_since_ns;
    /* Of the last sample. */
    const struct address_space *space;
    int64_t time_ns;
    uint64_t batch_number;
};

/* For a process whose stack has ended in unknown code. True if it now has a guide, or a new file.
 */
bool jit_process_search(struct jit_process *process, const struct address_space *space);
/* For one sample. NULL if it has none. */
const struct jit_guide *jit_process_guide(struct jit_process *process,
                                          const struct address_space *space, int64_t time_ns,
                                          uint64_t batch_number);
/* In each round, so that a function's time is known to within one. */
void jit_process_poll(struct jit_process *process);
void jit_process_deinit(struct jit_process *process);
