/* What is known of one process's code objects. Each is read once. */
#pragma once

#include "capture/names/python_frames.h"
#include "capture/python/line_table.h"

struct code_object {
    uint32_t function; /* in the module of Python's frames */
    uint64_t start;    /* of its bytecode, in the process */
    uint64_t size;
    uint64_t first_traceable; /* an offset; before it, a frame is still being set up */
    line_table lines;
};

/* Set the first two, and zero the rest. */
struct code_objects {
    struct module *module;
    struct python_layout layout;
    uint64_t code_type; /* PyCode_Type, once it has been seen */
    struct map known;   /* by address and signature */
};

/* Gives signatures to the frames that have a code object. False if one is out of reach. */
bool code_objects_sign(const struct code_objects *codes, pid_t tid, struct python_frame *frames,
                       size_t count);
/* NULL if it is no code object, or has been freed. The result is good until the next call. */
const struct code_object *code_objects_find(struct code_objects *codes, pid_t tid,
                                            const struct python_frame *frame);
void code_objects_forget(struct code_objects *codes);
