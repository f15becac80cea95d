#include "capture/inject/removal.h"

#include "capture/inject/pause.h"
#include "capture/inject/transfers.h"

void removal_update(struct removal *removal, const struct tracee *tracee, const area_vector *areas)
{
    CLEANUP(removal_deinit) struct removal earlier = *removal;
    *removal = (struct removal){0};
    vector_each (area, areas) {
        struct found_area *known = NULL, found = {.header = *area};
        vector_each (candidate, &earlier.areas)
            if (area_is_same(&candidate->header, area))
                known = candidate;
        if (known) {
            found = *known;
            known->made = (struct change_queue){0};
        } else {
            found.is_damaged = !hooks_read_changes(area, tracee, &found.made);
        }
        vector_push(&removal->areas, found);
    }
}

static bool runs_in_any(const struct removal *removal, const occupied_vector *occupied,
                        const struct injected_library *library)
{
    vector_each (area, &removal->areas)
        vector_each (at, occupied)
            if (at->address >= area->header.start && at->address < area->header.code_end &&
                !is_in_finisher(library, at->address))
                return true;
    return false;
}

/* False if the deadline came first. */
static bool restore_code(struct removal *removal, enum area_kind kind, const struct tracee *tracee,
                         const occupied_vector *occupied, int64_t deadline_ns)
{
    vector_each (area, &removal->areas)
        if (area->header.kind == kind && !hooks_undo(&area->made, tracee, occupied, deadline_ns))
            return false;
    return true;
}

/* Lists the areas that no code leads to any more. False if there are others of that kind. */
static bool list_unused(const struct removal *removal, enum area_kind kind, area_vector *unused)
{
    bool is_all = true;
    unused->count = 0;
    vector_each (area, &removal->areas) {
        if (area->header.kind != kind)
            continue;
        if (area->is_damaged || area->made.changes.count)
            is_all = false;
        else
            vector_push(unused, area->header);
    }
    return is_all;
}

static bool has_lookup_hooks(const struct removal *removal)
{
    vector_each (area, &removal->areas)
        if (area->header.kind == AREA_LOOKUP_HOOKS)
            return true;
    return false;
}

enum removal_result removal_advance(struct removal *removal, struct tracee *tracee,
                                    const struct injected_library *library, bool takes_lookups)
{
    AUTO_VECTOR occupied_vector occupied = {0};
    AUTO_VECTOR area_vector unused = {0};
    if (!removal->areas.count)
        return REMOVAL_DONE;
    occupied_list(tracee, NULL, 0, &occupied);
    if (!restore_code(removal, AREA_HOOKS, tracee, &occupied, tracee_work_deadline(tracee)))
        return REMOVAL_OUT_OF_TIME;
    bool is_restored = list_unused(removal, AREA_HOOKS, &unused);
    if (runs_in_any(removal, &occupied, library))
        return is_restored ? REMOVAL_THUNKS_STAY : REMOVAL_UNFINISHED;
    if (!injected_library_unmap(library, tracee, &unused) ||
        injected_library_call(library, tracee, DISCONNECT_SYMBOL, 0) != true || !is_restored)
        return REMOVAL_UNFINISHED;
    if (!takes_lookups || !has_lookup_hooks(removal))
        return REMOVAL_DONE;
    if (injected_library_call(library, tracee, HAS_STUBS_IN_USE_SYMBOL, 0) != 0)
        return REMOVAL_LOOKUPS_STAY;
    restore_code(removal, AREA_LOOKUP_HOOKS, tracee, &occupied, INT64_MAX);
    is_restored = list_unused(removal, AREA_LOOKUP_HOOKS, &unused);
    return injected_library_unmap(library, tracee, &unused) && is_restored ? REMOVAL_DONE
                                                                           : REMOVAL_UNFINISHED;
}

void removal_deinit(struct removal *removal)
{
    vector_each (area, &removal->areas)
        vector_free(&area->made.changes);
    vector_free(&removal->areas);
}
