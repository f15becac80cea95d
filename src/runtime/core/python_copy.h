/* Adds the calling thread's Python frames to a sample, as they are at its moment. Signal-safe. */
#pragma once

#include "runtime/core/connection.h"

/* The bytes that python_copy_append may need. 0 unless the recorder has found an interpreter. */
size_t python_copy_room(void);
/* Writes at `end`, sets the stack's flags to say what it wrote, and returns the size of that. */
size_t python_copy_append(struct wire_stack *stack, void *end);
