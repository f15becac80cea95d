/* The processor's part in following calls. */
#pragma once

#include "runtime/core/machine.h"
#include "wire/processors.h"

#include PROCESSOR_FILE(frames, h)

enum {
    STACK_SWITCH_FRAME = 16 /* the size of machine_run_on_stack's own */
};

#pragma GCC visibility push(hidden)
extern const char entry_stub[];
extern const char return_stubs[];
extern _Atomic uint64_t return_addresses[RETURN_STUBS];

/* The stubs call these. calls_enter returns the return stub to use, or 0 for none. */
uint64_t calls_enter(struct stub_frame *frame);
void calls_return(struct stub_frame *frame);
/* The stubs try these first. They return 0 if the general function is needed. */
FAST_PATH uint64_t calls_enter_usual(const uint64_t *return_address);
FAST_PATH uint64_t calls_return_usual(const uint64_t *return_address);
/* The return stubs' personality routine, which the unwinder calls when an exception passes. */
int calls_unwind(int version, int actions, uint64_t kind, void *exception, void *context);

/*
 * Saves the floating-point and vector registers at `top`, in SAVED_STATE_SIZE zeroed bytes, and
 * calls `work` on the stack below that. If the stack_mirror after those bytes is in use, it also
 * copies its own frame there.
 */
void machine_run_on_stack(void (*work)(void *argument), void *argument, void *top);
#pragma GCC visibility pop

/* Call it before any hook runs. False if they cannot work on this machine. */
bool machine_prepare_hooks(void);
void machine_read_floats(const void *saved, uint64_t *floats, int count, int words_each);
void machine_read_result(const void *saved, struct captured_result *result);

/* Each returns the stack pointer that the jump or switch is about to restore. */
uint64_t machine_longjmp_target(const void *buffer);
uint64_t machine_context_target(const ucontext_t *context);
/* The CFA in libgcc's _Unwind_Context. With another unwinder it is meaningless, but harmless. */
uint64_t machine_unwinder_position(const void *context);

static inline bool is_return_stub(uint64_t address)
{
    return address - (uintptr_t)return_stubs < (uint64_t)RETURN_STUBS * RETURN_STUB_SIZE;
}
