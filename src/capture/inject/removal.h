/* Takes the hooks of this dwell, or of one that was killed, out of a process. */
#pragma once

#include "capture/inject/hooks.h"
#include "capture/inject/library.h"

enum removal_result {
    REMOVAL_DONE,
    REMOVAL_LOOKUPS_STAY, /* a thread is in a shown call, and an exception could pass it */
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

/* Tells it which areas there are now. It reads the new ones, which is best done before a pause. */
void removal_update(struct removal *removal, const struct tracee *tracee, const area_vector *areas);
/* As far as it can in this pause. Without `takes_lookups`, it does not try those. */
enum removal_result removal_advance(struct removal *removal, struct tracee *tracee,
                                    const struct injected_library *library, bool takes_lookups);
void removal_deinit(struct removal *removal);
