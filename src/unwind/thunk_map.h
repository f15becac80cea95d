/*
 * A thunk is the trampoline that a hook jumps to. No file holds it, so it has no unwind table. This
 * map says which instruction of the hooked function each of its instructions stands for.
 */
#pragma once

#include "base/vector.h"

/*
 * A thread at `offset` in the thunks is as if at `origin`, with `pushed_bytes` more on its stack.
 * Where there is a link register, the lowest of those hold it.
 */
struct thunk_step {
    uint32_t offset;
    uint32_t pushed_bytes;
    uint64_t origin;
};

typedef VECTOR(struct thunk_step) thunk_step_vector;

/*
 * Each process puts a module's thunks at an address of its own. To find it, read the hook's jump
 * at `jump` from the process, and subtract `target` from its destination.
 */
struct thunk_map {
    uint64_t jump;
    uint32_t target;
    thunk_step_vector steps;
};
