/* How long a process runs between two pauses of a series. */
#pragma once

#include "capture/inject/removal.h"

#define LONGEST_WAIT_NS (50 * MILLISECOND)

/* Zeroed at first. */
struct retry {
    int64_t wait_ns;
    int64_t waited_ns;
};

/* Lets the process run for a while. False when that has been tried for long enough. */
bool tracee_let_run(struct tracee *tracee, struct retry *retry);
/* Lets the process catch up with the work that a pause has held up. */
void tracee_rest(struct tracee *tracee);
/* After a pause that left something to remove. False when it is time to give up. */
bool await_next_removal(struct tracee *tracee, enum removal_result result, struct retry *retry);
