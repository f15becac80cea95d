/* The one unwinder, for every kind of sample. Where it would have to guess, it stops. */
#pragma once

#include "recording/truncation.h"
#include "unwind/address_space.h"
#include "unwind/snapshot.h"

enum {
    MAX_UNWOUND_FRAMES = 60000
};

struct code_frame {
    struct module *module; /* NULL: code that no known file holds; `address` is then 0 */
    uint64_t address;      /* the module's own; in a caller, one inside the call instruction */
};

typedef VECTOR(struct code_frame) code_frame_vector;

/* Appends the frames, innermost first. They are whole if they reach the start of the thread. */
enum truncation unwind(const struct address_space *space, const struct snapshot *snapshot,
                       code_frame_vector *frames);
