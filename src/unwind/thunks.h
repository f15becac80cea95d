/* Finds the place in a hooked function that a place in its thunk stands for. */
#pragma once

#include "unwind/address_space.h"
#include "unwind/snapshot.h"

/*
 * If the program counter is in a thunk, moves it to the function. False if it is not.
 * `addresses` says where thunks are, by their module's bias. For what it lacks, or if it is NULL,
 * the process is read. `mirror` is the copy of the thread's stack, if the sample was taken on
 * dwell's.
 */
bool thunks_leave(const struct address_space *space, const struct map *addresses,
                  struct snapshot *snapshot, const struct snapshot *mirror);
