/* Follows calls where nothing can be preloaded: in Go, in static programs, in running processes. */
#pragma once

#include "capture/inject/hooks.h"
#include "capture/inject/library.h"
#include "capture/inject/pause.h"
#include "capture/session/call_source.h"

/* Starts out zeroed. */
struct injector {
    struct call_source *calls;
    struct tracee tracee;
    struct injected_library library;
    VECTOR(struct module_hooks) modules;
    struct address_space space;
    const struct module_plan *program;
    uint64_t program_bias;
    bool has_hooked;
};

/* Sets the session up in a memfd that the process has created. It takes the descriptor. */
typedef struct error *session_opener(void *context, int descriptor);

/*
 * For the command, once its `tracee` is paused at exec and the session exists. A launcher, such as
 * `go run`, is hooked only to see what it starts.
 */
struct error *injector_start_at_exec(struct injector *injector, struct call_source *calls,
                                     bool is_go, bool is_launcher);
/* For a later program that is paused at exec. Its `tracee` and `space` are set. */
void injector_begin_planning(struct injector *injector, struct call_source *calls);
/* Once its plans are made. It does nothing to a program with no root that starts no others. */
struct error *injector_hook_caught(struct injector *injector);
struct error *injector_attach(struct injector *injector, struct call_source *calls, pid_t pid,
                              session_opener *open_session, void *context);
/*
 * Restores the code of an attached process, and of the children that it has forked. The session's
 * rings must not be read afterwards.
 */
void injector_detach(struct injector *injector);
void injector_deinit(struct injector *injector);
