/* Writes a module's planned hooks into a process, and undoes those of this or an earlier dwell. */
#pragma once

#include "capture/inject/areas.h"
#include "capture/inject/changes.h"

struct module_hooks {
    const struct plan_builder *plan;
    uint64_t bias;
    struct area_header area;
    struct change_queue pending;
    uint64_t missed; /* functions whose code was not as in the file */
};

struct module_hooks hooks_new(const struct plan_builder *plan, uint64_t bias, enum area_kind kind);
/* Triggers copy-on-write for the pages that will change, so that the pause need not wait for it. */
void hooks_prepare(const struct module_hooks *hooks, const struct tracee *tracee);
/* Chooses where its area will be. */
struct error *hooks_place(struct module_hooks *hooks, struct proc_mappings *mappings);
uint64_t hooks_thunks_address(const struct module_hooks *hooks);
/* Writes the thunks into the area, once that is mapped. The process may be running. */
struct error *hooks_fill_area(struct module_hooks *hooks, const struct tracee *tracee,
                              uint64_t stub, uint64_t heap_stubs);
/*
 * In a pause, patches the pending functions, except where a thread would resume inside the patch.
 * False if the deadline came first.
 */
bool hooks_apply(struct module_hooks *hooks, const struct tracee *tracee,
                 const occupied_vector *occupied, int64_t deadline_ns);
/* Counts what is pending as missed. */
void hooks_give_up(struct module_hooks *hooks);

/* The changes that an area lists. False if they are damaged. The process may be running. */
bool hooks_read_changes(const struct area_header *area, const struct tracee *tracee,
                        struct change_queue *made);
/* In a pause. What cannot be restored yet stays in the queue. False if the deadline came first. */
bool hooks_undo(struct change_queue *made, const struct tracee *tracee,
                const occupied_vector *occupied, int64_t deadline_ns);
