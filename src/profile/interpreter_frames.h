/* In a stack that has Python's frames, they stand for the interpreter's own, which are hidden. */
#pragma once

#include "profile/profile.h"

/* A sample of one of the heap's types is charged to its innermost Python line. */
void profile_hide_interpreter_frames(struct profile *profile, size_t first_heap_type,
                                     size_t heap_type_count);
