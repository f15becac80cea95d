/* The one unwinder, for every kind of sample. Where it would have to guess, it stops. */
#pragma once

#include "recording/truncation.h"
#include "unwind/address_space.h"
#include "unwind/code_frame.h"
#include "unwind/snapshot.h"

enum {
    MAX_UNWOUND_FRAMES = 60000
};

/* Appends the frames, innermost first. They are whole if they reach the start of the thread. */
enum truncation unwind(const struct address_space *space, const struct snapshot *snapshot,
                       code_frame_vector *frames);

/* Where a frame lies on the stack. */
struct frame_extent {
    uint64_t sp;
    uint64_t cfa; /* its caller's stack pointer, or 0 if that is not known */
    uint64_t pc;
    uint64_t
        return_slot; /* where its return address is saved; 0 if that is not known, or nowhere */
};

struct unwind_trail {
    bool keeps_extents;
    VECTOR(struct frame_extent) extents; /* beside the frames, if it keeps them */
    /* Of the last frame, from which a walk that left the copy could go on. */
    struct frame_extent last;
    struct registers registers;
    bool interrupted;
    bool is_truncated;
    struct snapshot mirror; /* see struct walk; a walk that is given this trail starts with it */
};

/* The same, and it says where it went. */
enum truncation unwind_with_trail(const struct address_space *space,
                                  const struct snapshot *snapshot, code_frame_vector *frames,
                                  struct unwind_trail *trail);
