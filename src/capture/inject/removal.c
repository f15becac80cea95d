#include "capture/inject/removal.h"

#include <sys/syscall.h>

#include "capture/inject/hooks.h"
#include "capture/inject/machine.h"
#include "capture/inject/transfers.h"

static bool runs_in_any(const area_vector *areas, const occupied_vector *occupied,
                        const struct injected_library *library)
{
    vector_each (area, areas)
        vector_each (at, occupied)
            if (at->address >= area->start && at->address < area->code_end &&
                !is_in_finisher(library, at->address))
                return true;
    return false;
}

/* False if its code cannot all be restored yet. */
static bool remove_area(struct tracee *tracee, const struct area_header *area,
                        const occupied_vector *occupied, bool is_quiet)
{
    bool is_restored = hooks_undo(area, tracee, occupied);
    if (is_restored && is_quiet)
        REMOTE_SYSTEM_CALL(tracee, munmap, area->start, area->size);
    return is_restored;
}

enum removal remove_hooks(struct tracee *tracee, const struct injected_library *library,
                          bool takes_lookups)
{
    AUTO_VECTOR area_vector areas = {0};
    AUTO_VECTOR occupied_vector occupied = {0};
    areas_find(tracee, &areas);
    if (!areas.count)
        return REMOVAL_DONE;
    occupied_list(tracee, NULL, 0, &occupied);
    bool is_quiet = !runs_in_any(&areas, &occupied, library);
    enum removal result = is_quiet ? REMOVAL_DONE : REMOVAL_THUNKS_STAY;
    vector_each (area, &areas)
        if (area->kind == AREA_HOOKS && !remove_area(tracee, area, &occupied, is_quiet))
            result = REMOVAL_UNFINISHED;
    if (is_quiet && library->bias &&
        REMOTE_CALL(tracee, injected_library_address(library, DISCONNECT_SYMBOL), 0) != true)
        result = REMOVAL_UNFINISHED;
    vector_each (area, &areas) {
        if (area->kind != AREA_LOOKUP_HOOKS || !takes_lookups || result != REMOVAL_DONE)
            continue;
        if (!library->bias ||
            REMOTE_CALL(tracee, injected_library_address(library, HAS_STUBS_IN_USE_SYMBOL), 0) != 0)
            result = REMOVAL_LOOKUPS_STAY;
        else if (!remove_area(tracee, area, &occupied, true))
            result = REMOVAL_UNFINISHED;
    }
    return result;
}
