#include "runtime/preload/signal_stack.h"

#include <errno.h>

#include "runtime/calls/install.h"
#include "runtime/core/machine.h"

enum {
    /* The program's handlers that ask for an alternate stack run here too, if it has set none. */
    STACK_SIZE = 64 << 10,
    /* A smaller one would overflow if the timer fired in the program's own handler. */
    SMALLEST_SHARED_STACK = 4 * MACHINE_SMALLEST_SIGNAL_STACK,
    SS_AUTO_DISARM = INT32_MIN,
};

/* Stored at the top of dwell's signal stack, to keep TLS small: that comes out of thread stacks. */
static THREAD_LOCAL struct own_stack {
    stack_t programs; /* what sigaltstack reports to the program while dwell's stack is set */
} * own;

static char *stack_start(void)
{
    return (char *)(own + 1) - STACK_SIZE;
}

static long set_stack(const stack_t *stack)
{
    long failure = SYSTEM_CALL(sigaltstack, stack, NULL);
    if (!failure)
        calls_note_signal_stack(stack);
    return failure;
}

static long set_own_stack(stack_t programs)
{
    long failure =
        set_stack(&(stack_t){.ss_sp = stack_start(), .ss_size = STACK_SIZE - sizeof *own});
    if (!failure)
        own->programs = programs;
    return failure;
}

static bool needs_own_stack(const stack_t *programs)
{
    int mode = programs->ss_flags & ~SS_AUTO_DISARM;
    return mode == SS_DISABLE ||
           (!programs->ss_flags && programs->ss_size >= MACHINE_SMALLEST_SIGNAL_STACK &&
            programs->ss_size < SMALLEST_SHARED_STACK);
}

bool signal_stack_start_thread(void)
{
    if (own)
        return true; /* a forked child keeps its parent's */
    char *guard = machine_map_private(machine_page_size() + STACK_SIZE);
    if (!guard)
        return false;
    SYSTEM_CALL(mprotect, guard, machine_page_size(), PROT_NONE);
    own = (struct own_stack *)(guard + machine_page_size() + STACK_SIZE) - 1;
    stack_t current;
    if (SYSTEM_CALL(sigaltstack, NULL, &current) == 0 && needs_own_stack(&current))
        set_own_stack(current);
    return true;
}

void signal_stack_stop_thread(void)
{
    stack_t current;
    if (!own || SYSTEM_CALL(sigaltstack, NULL, &current) != 0 ||
        (current.ss_sp == stack_start() && set_stack(&(stack_t){.ss_flags = SS_DISABLE}) != 0))
        return;
    SYSTEM_CALL(munmap, stack_start() - machine_page_size(), machine_page_size() + STACK_SIZE);
    own = NULL;
}

static long change_stack(const stack_t *wanted, stack_t *previous)
{
    stack_t current;
    long failure = SYSTEM_CALL(sigaltstack, NULL, &current);
    if (!failure && current.ss_sp == stack_start()) {
        int is_in_use = current.ss_flags & SS_ONSTACK;
        current = own->programs;
        current.ss_flags |= current.ss_size ? is_in_use : 0;
    }
    if (!failure && wanted && needs_own_stack(wanted))
        failure = set_own_stack(wanted->ss_flags & SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE}
                                                              : *wanted);
    else if (!failure && wanted)
        failure = set_stack(wanted);
    if (!failure && previous)
        *previous = current;
    return failure;
}

EXPORTED int sigaltstack_wrapper(const stack_t *wanted, stack_t *previous) __asm__("sigaltstack");
int sigaltstack_wrapper(const stack_t *wanted, stack_t *previous)
{
    long failure =
        own ? change_stack(wanted, previous) : SYSTEM_CALL(sigaltstack, wanted, previous);
    if (failure)
        errno = (int)-failure;
    else if (!own && wanted)
        calls_note_signal_stack(wanted);
    return failure ? -1 : 0;
}
