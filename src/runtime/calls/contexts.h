/* Follows a thread from one stack to another. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* `from` is the stack pointer that would resume the stack that is left, or 0 if none was saved. */
void contexts_switch(uint64_t from, uint64_t to);
void contexts_note_signal_stack(const stack_t *stack);
void contexts_resume_in_child(void);
