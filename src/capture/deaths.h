/* Says so when a program may have died of dwell's code in it, which nothing else would reveal. */
#pragma once

#include "capture/collect/collector.h"

/* For a child that has ended and is not yet collected. `signal` is the one that killed it. */
void explain_death(struct collector *collector, pid_t pid, int signal, bool held_our_code);
