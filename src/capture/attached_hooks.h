/*
 * Puts into each attached process what the recording needs there: hooks for calls and for the heap,
 * and the session for its libdwell. A fork inherits all that. A process that execs, or joins the
 * cgroup, is seen to at the next look.
 */
#pragma once

#include "base/chore.h"
#include "capture/inject/injector.h"
#include "capture/processes/family.h"
#include "capture/processes/targets.h"

/* Zeroed, it does nothing. */
struct attached_hooks {
    struct collector *collector;
    struct ring_reader *session;
    struct call_source *calls; /* NULL if only libdwell is looked for */
    struct injected_library library;
    struct family family;
    struct map processes; /* by pid */
    uint64_t round;
    struct chore look; /* for new processes and programs */
    int64_t looked_ns;
    bool has_unsettled; /* some process may be waiting for its turn */
    bool has_hooked;
    bool has_foreign_pids; /* a process in another PID namespace may ask for its child's id */
    size_t attached;
    pid_t last_attached;
    int64_t longest_pause_ns;
    /* Called often while a process is being worked on, to keep rings from filling. */
    void (*meanwhile)(void *context);
    void *context;
};

/* Set the first three fields and the last two. It fails only for a process that the user named. */
struct error *attached_hooks_start(struct attached_hooks *hooks, const struct targets *targets);
/* Call it every round. */
void attached_hooks_advance(struct attached_hooks *hooks);
/* Restores the code of all. The session's rings must not be read afterwards. */
void attached_hooks_detach(struct attached_hooks *hooks);
void attached_hooks_deinit(struct attached_hooks *hooks);
