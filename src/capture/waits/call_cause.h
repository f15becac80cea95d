/* Works out the kind and the object of a wait from the system call that the thread is in. */
#pragma once

#include "capture/waits/futex_cause.h"

/* Fills a zeroed cause, whose `object` is then to free. */
void call_describe(struct futex_waiter waiter, const struct blocked_place *place,
                   struct wait_cause *cause);
/* For a thread that is in no known call. A stop lasts, so this may be asked after a short wait. */
void call_describe_state(const struct thread_probe *probe, const struct blocked_place *place,
                         struct wait_cause *cause);
/* Sets the kind, and the object or the socket. Another thread may have closed the descriptor. */
void call_describe_descriptor(pid_t tid, int descriptor, struct wait_cause *cause);
