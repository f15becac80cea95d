/* The recorder's signals, read from a descriptor, and whether the program has had them too. */
#pragma once

#include <signal.h>

#include "base/error.h"

struct signals {
    int descriptor;
    int witness; /* a socket, or -1 */
    /* What the program is to inherit. */
    sigset_t original_mask;
    struct sigaction original_child_action;
};

struct received_signal {
    int number;
    bool reached_group; /* it went to our whole process group, as Ctrl-C does */
};

/* Call before there are threads. `with_witness` costs a process, and makes `reached_group` work. */
struct error *signals_init(struct signals *signals, bool with_witness);
/* Does not wait. False if there is none. */
bool signals_next(struct signals *signals, struct received_signal *received);
/* In the child that is about to run the program. */
void signals_restore(const struct signals *signals);
void signals_deinit(struct signals *signals);
