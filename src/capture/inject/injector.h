/* Hooks functions where nothing can be preloaded: in Go, in static programs, in running processes.
 */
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
    bool has_root;
    bool has_allocator;
};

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

/* Whether a running process has this recording's hooks already, as a fork has. */
bool injector_finds_own_hooks(const struct tracee *tracee);
/* These four attach to a running process, in this order. First set its `tracee` and `space`. */
struct error *injector_begin_attach(struct injector *injector, struct call_source *calls,
                                    bool is_named);
/* Once its plans are made. */
struct error *injector_take_plans(struct injector *injector);
/* It uses nothing of the collector's, so it can run on a tracer's thread. */
struct error *injector_attach(struct injector *injector);
/* Tells the collector where the hooks are. */
void injector_note(const struct injector *injector);

static inline bool injector_has_work(const struct injector *injector)
{
    return injector->has_root || injector->has_allocator;
}

void injector_deinit(struct injector *injector);
