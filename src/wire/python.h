/* How to find CPython's frames in a process, and what is found. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The offsets of fields, named for the structure and the field. */
struct python_layout {
    uint16_t runtime_interpreters;
    uint16_t runtime_gil; /* 0 if each interpreter points to its own */
    uint16_t interpreter_next;
    uint16_t interpreter_threads;
    uint16_t interpreter_gil;
    uint8_t thread_native_id;
    uint8_t thread_frame;
    /* Before 3.13 the thread points to a _PyCFrame on the C stack, and that to the frame. */
    uint8_t has_cframes;
    uint8_t cframe_frame;
    uint8_t frame_code;
    uint8_t frame_previous;
    uint8_t frame_owner; /* 0 in 3.11, which marks the first frame of each loop instead */
    uint8_t code_first_line;
    uint8_t code_first_traceable;
    uint8_t code_instructions;
    uint8_t string_ascii;
    uint8_t string_wide;
};

struct python_runtime {
    uint64_t address; /* of _PyRuntime; 0 if there is none */
    struct python_layout layout;
};

/* The recorder tells a process's sampler where its interpreter is. */
struct python_announcement {
    _Atomic uint32_t pid; /* set last */
    struct python_runtime runtime;
};

/*
 * One call of the interpreter's loop runs any number of Python frames. A list of these has the
 * innermost first, and after each loop's frames one with no `code`, whose address is within the
 * loop's own frame on the C stack.
 */
struct python_frame {
    uint64_t address;
    uint64_t code;
    uint64_t instruction;
    uint64_t signature; /* tells the code object from a later one at its address; 0 if not read */
};

enum {
    PYTHON_ANNOUNCEMENTS = 8,
    MAX_WIRE_PYTHON_FRAMES = 1100, /* above Python's default limit on recursion */
};
