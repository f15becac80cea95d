/* Joins a recorder that attaches to the running process: see wire/door.h. Signal-safe. */
#pragma once

#include "runtime/core/event_hooks.h"
#include "wire/door.h"

#pragma GCC visibility push(hidden)
extern struct door door;
/* Each first takes up the recorder's offer, or notices that the recording has ended. */
extern const struct event_hooks late_hooks;
#pragma GCC visibility pop
