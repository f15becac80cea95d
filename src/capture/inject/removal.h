/* Takes the hooks of this dwell, or of one that was killed, out of a process. */
#pragma once

#include "capture/inject/library.h"

enum removal {
    REMOVAL_DONE,
    REMOVAL_LOOKUPS_STAY, /* a thread is in a shown call, and an exception could pass it */
    REMOVAL_THUNKS_STAY,  /* the code is restored, but a thread is still in dwell's */
    REMOVAL_UNFINISHED,
};

/* As far as it can in this pause. Without `takes_lookups`, it does not try those. */
enum removal remove_hooks(struct tracee *tracee, const struct injected_library *library,
                          bool takes_lookups);
