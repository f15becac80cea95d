/* Puts a module's planned hooks into a paused process, and takes any dwell's out again. */
#pragma once

#include "capture/inject/areas.h"
#include "capture/inject/occupied.h"

/* They are kept in the process too, so that they can be undone after dwell is killed. */
struct code_change {
    uint64_t address;
    uint32_t group;
    uint8_t size;
    uint8_t is_landing; /* it is padding that a short jump leads to */
    uint8_t before[JUMP_SIZE];
    uint8_t after[JUMP_SIZE];
};

typedef VECTOR(struct code_change) change_vector;

struct module_hooks {
    const struct plan_builder *plan;
    uint64_t bias;
    enum area_kind kind;
    change_vector pending; /* by address */
    uint64_t missed;       /* functions whose code was not as in the file */
};

/* Has the kernel copy the pages that will change, which need not lengthen the pause. */
void hooks_prepare(const struct module_hooks *hooks, const struct tracee *tracee);
/* Maps and writes the thunks. */
struct error *hooks_place(struct module_hooks *hooks, struct tracee *tracee, uint64_t stub);
/* Makes the pending changes of each function that nothing would resume in the middle of. */
void hooks_apply(struct module_hooks *hooks, const struct tracee *tracee,
                 const occupied_vector *occupied);
/* Counts what is pending as missed. */
void hooks_give_up(struct module_hooks *hooks);
/* False if some of the code cannot be restored yet. */
bool hooks_undo(const struct area_header *area, const struct tracee *tracee,
                const occupied_vector *occupied);
