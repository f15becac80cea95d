/*
 * Follows a thread's Python frames, alike from inside its process and from the recorder. Nothing
 * that it reads is trusted, as the thread may be half-way through a change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "wire/python.h"

enum {
    PYTHON_CODE_HEAD = 144 /* the bytes of a code object that its signature is made from */
};

struct python_walker {
    struct python_runtime runtime;
    /* False unless it read all. */
    bool (*read)(void *context, void *copy, uint64_t address, size_t size);
    void *context;
    uint32_t tid;    /* in the process's own PID namespace */
    uint64_t thread; /* its PyThreadState, or 0. Keep it between walks, to spare a search */
};

enum python_outcome {
    PYTHON_TORN, /* no frames are given */
    PYTHON_WHOLE,
    PYTHON_CUT, /* there was no room for the outer ones */
};

/* It leaves the signatures 0. A thread that runs no Python has no frames, and that is whole. */
enum python_outcome python_walk(struct python_walker *walker, struct python_frame *frames,
                                size_t room, size_t *count);
uint64_t python_code_signature(const struct python_layout *layout,
                               const uint8_t head[PYTHON_CODE_HEAD]);
