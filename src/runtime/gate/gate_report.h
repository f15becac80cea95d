/* Tells the recorder that a program runs without the preloaded library. Needs no libc. */
#pragma once

#include "wire/gate.h"

/* Any of the texts may be NULL. */
struct refusal {
    enum refusal_cause cause;
    const char *glibc_version;
    const char *executable; /* NULL for the one that this process runs */
    const char *invoked_as;
};

/* Never waits, and does nothing if the environment names no recorder that is still there. */
void gate_report(char *const *environment, struct refusal refusal);
