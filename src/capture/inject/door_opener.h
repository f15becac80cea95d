/* Has the libdwell of a running process join the session: see wire/door.h. */
#pragma once

#include "capture/inject/library.h"
#include "capture/session/ring_reader.h"

/* Whether it has joined already, as the fork of a process that has. */
bool door_is_open(const struct tracee *tracee, uint64_t door);
/* It pauses the process once. `doors` are addresses there: a plugin may have a libdwell too. */
struct error *doors_open(struct tracee *tracee, const struct injected_library *library,
                         const u64_vector *doors, const struct ring_reader *session);
