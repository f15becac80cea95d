/* Keeps the holders of long waits for locks up to date, and finds cycles among them. */
#pragma once

#include "capture/waits/switch_follower.h"

/* A lock can pass from thread to thread while another sleeps on. Each change begins a new sample.
 */
void holders_look(struct watch *watch, struct switch_follower *follower);
/* Marks the waits of each new deadlock. Returns its threads' names, to free; NULL if there is none.
 */
char *holders_find_deadlock(struct watch *watch, struct switch_follower *follower);
