/* The functions of Go's runtime whose callers are not where their frame sizes say. */
#pragma once

enum go_role {
    GO_ORDINARY,
    GO_PREEMPTS,
    GO_PANICS,       /* for a fault */
    GO_STARTS_STACK, /* the scheduler runs below it, for no goroutine */
    GO_GROWS_STACK,
    GO_CALLS_C,
    GO_CALLS_VDSO,
    GO_CALLED_BY_C,
    GO_SIGNAL_HANDLER,
    GO_SIGNAL_RETURN,
};

enum go_role go_role_of(const char *name);
