/*
 * The ptrace sampler: CPU samples where perf events are denied and no timer can be preloaded.
 *
 * At random moments, a hundred times a second, it looks for the threads that are running. Each is
 * attached, stopped, copied and detached again, which takes some tens of microseconds. The other
 * threads run on, and no thread is traced between looks. A sample stands for the CPU time that its
 * thread has used since its last one, as the scheduler has counted it, so totals are exact.
 *
 *   look:  runners_read ─→ PTRACE_INTERRUPT ─→ it stops ─→ copy, PTRACE_DETACH
 *   next round:                                                └─→ unwind ─→ collector
 *
 * A thread stops only once it has a processor, and the recorder may have taken its own. So the
 * recorder does not wait for long: SIGCHLD tells it of a stop that comes later.
 *
 * What must stay true:
 * - No system call has another result. A sleeping thread is never interrupted. One that enters a
 *   call just as it is stopped has that restarted or finished, as in a pause: see transfers.c.
 * - A stopped thread is let go at once, even while stalled output keeps the sources from draining.
 * - dwell is not suspended while a thread may be stopped: see stop_guard.c.
 */
#pragma once

#include "base/chore.h"
#include "capture/processes/family.h"
#include "capture/ptrace/sampled_process.h"

/* Zeroed, it takes no samples. */
struct ptrace_source {
    struct ptrace_sampling sampling;
    struct family family;
    VECTOR(struct sampled_process *) processes;
    int64_t next_look_ns;
    struct chore listing;
};

/* Fails if dwell may not use ptrace at all. */
struct error *ptrace_source_init(struct ptrace_source *source, struct collector *collector,
                                 int64_t interval_ns, bool leaves_to_timer);
/* Once the collector has its root. */
void ptrace_source_start(struct ptrace_source *source);
void ptrace_source_drain(struct ptrace_source *source);
/* Lets the threads go that have stopped. True if others have yet to stop. */
bool ptrace_source_collect(struct ptrace_source *source);
bool ptrace_source_is_tracing(const struct ptrace_source *source, pid_t tid);
void ptrace_source_keep_up(struct ptrace_source *source, bool is_last);
/* It interrupts no more threads. */
void ptrace_source_finish(struct ptrace_source *source);
void ptrace_source_deinit(struct ptrace_source *source);
