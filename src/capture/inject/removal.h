/* Takes the hooks of this dwell, or of one that was killed, out of a process. */
#pragma once

#include "capture/inject/hooks.h"
#include "capture/inject/library.h"

enum removal_result {
    REMOVAL_DONE,
    REMOVAL_LOOKUPS_STAY, /* a return stub is on a stack, and an exception could pass it */
    REMOVAL_THUNKS_STAY,  /* the code is restored, but a thread is still in dwell's */
    REMOVAL_UNFINISHED,
    REMOVAL_OUT_OF_TIME, /* nothing is in the way, but the pause has been long enough */
};

/* What is left to do, from one pause to the next. */
struct removal {
    VECTOR(struct found_area {
        struct area_header header;
        struct change_queue made;
        bool is_damaged;
    }) areas;
};

/* Sets the areas to remove, and reads the undo lists of new ones. That is best done before a pause.
 */
void removal_update(struct removal *removal, const struct tracee *tracee, const area_vector *areas);
/* Removes what it can in this pause. The lookups' hooks go too only with `takes_lookups`. */
enum removal_result removal_advance(struct removal *removal, struct tracee *tracee,
                                    const struct injected_library *library, bool takes_lookups);
void removal_deinit(struct removal *removal);
