/* Finds the place in a hooked function that a place in its thunk stands for. */
#pragma once

#include "unwind/address_space.h"
#include "unwind/snapshot.h"

/* If the program counter is in a thunk, moves it to the function. False if it is not. `mirror` is
 * the copy of the thread's stack, if the sample was taken on dwell's. */
bool thunks_leave(const struct address_space *space, struct snapshot *snapshot,
                  const struct snapshot *mirror);
