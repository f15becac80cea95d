/*
 * Stops a Go or static program before its first instruction, whichever recorded process starts it.
 *
 * Such a program loads no library, so it has to be hooked from outside, and before it runs. Tracing
 * every process to see its execs would change them: a set-user-id program would lose its privilege,
 * and no debugger could attach. So a thread announces that it is about to exec, from a hook of
 * dwell's, and waits (wire/session.h). Only that thread is traced, and only up to its execve:
 *
 *   announced ─→ attach ─→ step to execve ─┬─ any other program ─→ detach
 *                                          └─ Go or static ─→ caught in it
 */
#pragma once

#include <sys/types.h>

#include "base/vector.h"
#include "wire/session.h"

/* Zeroed, it catches nothing. */
struct exec_catcher {
    struct session *session;
    VECTOR(struct watched_thread {
        pid_t pid;
        pid_t tid;
        int stops;
        bool has_tried_exec;
    }) watched;
};

/* From now on, threads wait for the catcher before they exec. */
void exec_catcher_start(struct exec_catcher *catcher, struct session *session);
/* It never waits for long. Each process that it adds is for tracee_init_caught. */
void exec_catcher_advance(struct exec_catcher *catcher, u32_vector *caught);
bool exec_catcher_is_tracing(const struct exec_catcher *catcher, pid_t tid);
/* No thread waits any more. Those that are traced are let go as they stop. */
void exec_catcher_finish(struct exec_catcher *catcher);
void exec_catcher_deinit(struct exec_catcher *catcher);
