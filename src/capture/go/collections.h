/* Records each cycle of Go's garbage collector, with its two pauses. */
#pragma once

#include "capture/go/go_process.h"

struct go_collections {
    uint32_t recorded; /* of the process's collections, from its first */
    /* When the next one's first pause began and ended, if it was seen while it ran. */
    int64_t first_pause[2];
    int64_t recorded_ns; /* when it last found one */
};

void go_collections_init(struct go_collections *collections, const struct go_process *process);
/* Call it every round: the runtime keeps a cycle's times only until the next begins. */
void go_collections_look(struct go_collections *collections, const struct go_process *process);
