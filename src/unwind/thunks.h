/* Finds the place in a hooked function that a place in its thunk stands for. */
#pragma once

#include "base/vector.h"
#include "unwind/snapshot.h"

/* At this offset in the thunks a thread is as it would be at `origin`, but for what it pushed. */
struct thunk_step {
    uint32_t offset;
    uint32_t pushed_bytes;
    uint64_t origin;
};

typedef VECTOR(struct thunk_step) thunk_step_vector;

/* Each process puts a module's thunks where it can. One of its hooks tells where that is. */
struct thunk_map {
    uint64_t jump;
    uint32_t target; /* of that jump, as an offset in the thunks */
    thunk_step_vector steps;
};

struct address_space;

/* If the program counter is in a thunk, moves it to the function. */
void thunks_leave(const struct address_space *space, struct snapshot *snapshot);
