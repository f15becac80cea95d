/* Copies the calling thread's stack into a record, for the recorder to unwind. Signal-safe. */
#pragma once

#include "runtime/ring_writer.h"

/* The range that can be read without a check. Elsewhere, the kernel does the reading. */
void stack_copy_set_bounds(uintptr_t low, uintptr_t top);

/*
 * Reserves a record whose last member is a wire_stack, and fills that member and the bytes after
 * it. Returns the record and its whole size, or NULL.
 */
void *stack_copy_reserve(struct ring_writer *writer, enum when_full when_full,
                         const uint64_t registers[REGISTER_COUNT], size_t *record_size);
