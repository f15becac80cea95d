#include "recording/waits.h"

const char *const wait_kind_names[WAIT_KINDS] = {
    [WAIT_OTHER] = "other",     [WAIT_LOCK] = "lock",   [WAIT_CONDITION] = "condition",
    [WAIT_CHANNEL] = "channel", [WAIT_SLEEP] = "sleep", [WAIT_NETWORK] = "network",
    [WAIT_PIPE] = "pipe",       [WAIT_DISK] = "disk",   [WAIT_POLL] = "poll",
    [WAIT_CHILD] = "child",     [WAIT_GC] = "gc",       [WAIT_RUNQUEUE] = "runqueue",
};

enum wait_kind wait_kind_named(const char *name)
{
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        if (strcmp(name, wait_kind_names[kind]) == 0)
            return kind;
    return WAIT_OTHER;
}

enum wait_kind wait_kind_uncut(enum wait_kind kind, const char *object)
{
    return starts_with(object, ON_CUT) ? wait_kind_named(object + strlen(ON_CUT)) : kind;
}

bool wait_may_be_for_work(enum wait_kind kind, const char *call, const char *object)
{
    /* A poll of one connection is a read with a timeout. */
    if (kind == WAIT_POLL)
        return !*object || starts_with(object, ON_LISTENER) ||
               text_ends_with(text_of(object), ON_SEVERAL);
    return kind == WAIT_CONDITION || kind == WAIT_CHANNEL || kind == WAIT_CHILD ||
           HAS_PREFIX(call, "accept", "pause", "rt_sigsuspend", "rt_sigtimedwait");
}
