/* Charges a recorded allocation to the user's function, and not to the library that it called. */
#pragma once

#include "profile/profile.h"

/*
 * Removes the unbroken run of allocator and standard-library frames at the leaf, so that code which
 * a library calls back keeps its frames. It applies to samples with a value of one of the heap's
 * types, which stand together.
 */
void profile_hide_allocator_frames(struct profile *profile, size_t first_heap_type,
                                   size_t heap_type_count);
