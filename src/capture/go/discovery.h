/* Notices each Go program among the recorded processes, however it was started. */
#pragma once

#include "base/chore.h"
#include "capture/go/binaries.h"
#include "capture/processes/family.h"

/* Set up the binaries, the family and `is_launched`, and zero the rest. */
struct go_discovery {
    struct go_binaries binaries;
    bool is_launched;
    /* Without perf events, nothing tells of new processes or of an exec. */
    struct family family;
    u32_vector members;
    struct chore listing;
    struct chore check;
    struct map candidates; /* by pid */
    uint64_t round;
};

/* Takes the process, which it is to end with go_discovery_release. */
typedef void go_process_taker(void *context, struct go_process process);

/* Call it every round. It finds a run once its runtime has started, and its layout is read. */
void go_discovery_look(struct go_discovery *discovery, go_process_taker *take, void *context);
/* The process may go on to another run. */
void go_discovery_note_end(struct go_discovery *discovery, pid_t pid);
void go_discovery_release(struct go_discovery *discovery, struct go_process *process);
void go_discovery_deinit(struct go_discovery *discovery);
