/*
 * Keeps the shadow stack right across swapcontext and setcontext. The open calls of a stack that is
 * left are set aside, under the stack pointer that will resume it, and put back when it resumes.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* `from` is the stack pointer that would resume the stack that is left, or 0 if none was saved. */
void contexts_switch(uint64_t from, uint64_t to);
void contexts_note_signal_stack(const stack_t *stack);
void contexts_note_unseen_switch(void);
/* Whether shown calls may be open on stacks that no thread is on. */
bool contexts_may_hide_calls(void);
/* Drops the suspended calls: at a detach, and in a forked child, as they are its parent's. */
void contexts_forget(void);
