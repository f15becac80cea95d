/* Copies the calling thread's stack into a record, for the recorder to unwind. Signal-safe. */
#pragma once

#include "runtime/core/ring_writer.h"

/* Sets the range that is safe to read directly. Any other stack is read with process_vm_readv. */
void stack_copy_set_bounds(uintptr_t low, uintptr_t top);

/*
 * Reserves a record of `record_size` bytes whose last member is a wire_stack, with room after it
 * for the stack from `sp` up. NULL if there is none. The caller then stores the registers straight
 * into that member, which spares the thread's stack a copy of them, and calls stack_copy_fill.
 */
void *stack_copy_reserve(struct ring_writer *writer, enum when_full when_full, uintptr_t sp,
                         size_t record_size);
/* Copies up to `most` bytes of the stack from `sp` up, and returns how many. */
size_t stack_copy_from(uintptr_t sp, void *copy, size_t most);
/* Returns how many bytes follow the record: the stack, and any Python frames. */
size_t stack_copy_fill(struct wire_stack *stack);
