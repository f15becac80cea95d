/* The processor's part in following calls. */
#pragma once

#include "runtime/core/machine.h"

/* What the stubs push. No vector register is touched before machine_run_on_stack has saved them. */
struct stub_frame {
    uint64_t arguments[ARGUMENT_REGISTERS];
    uint64_t scratch[2];
    uint64_t result;
    const char *displaced_code; /* on entry */
    uint64_t return_address;
    uint64_t stack_arguments[];
};

enum {
    STACK_SWITCH_FRAME = 16 /* the size of machine_run_on_stack's own */
};

#pragma GCC visibility push(hidden)
extern const char entry_stub[];
extern const char return_stubs[];
extern _Atomic uint64_t return_addresses[RETURN_STUBS];

/* The stubs call these. The first gives a return stub to call the function from, or 0. */
uint64_t calls_enter(struct stub_frame *frame);
void calls_return(struct stub_frame *frame);
/* They try these first, which save only the registers that they use. 0 if the case is not usual. */
__attribute__((no_caller_saved_registers)) uint64_t
calls_enter_usual(const uint64_t *return_address);
__attribute__((no_caller_saved_registers)) uint64_t
calls_return_usual(const uint64_t *return_address);
/* A personality routine, as the C++ ABI has them. */
int calls_unwind(int version, int actions, uint64_t kind, void *exception, void *context);

/*
 * Saves all the other registers at `top`, in SAVED_STATE_SIZE zeroed bytes, and runs below that.
 * It copies its own frame to after the stack_mirror that follows those, if that has a size.
 */
void machine_run_on_stack(void (*work)(void *argument), void *argument, void *top);
#pragma GCC visibility pop

bool machine_can_save_state(void);
void machine_read_floats(const void *saved, uint64_t *floats, int count);
void machine_read_result(const void *saved, struct captured_result *result);

/* Each of these gives a stack pointer, as it is just after a return. */
uint64_t machine_longjmp_target(const void *buffer);
uint64_t machine_context_target(const ucontext_t *context);
/* Right for GCC's unwinder, and meaningless but harmless for others. */
uint64_t machine_unwinder_position(const void *context);

static inline bool is_return_stub(uint64_t address)
{
    return address - (uintptr_t)return_stubs < (uint64_t)RETURN_STUBS * RETURN_STUB_SIZE;
}
