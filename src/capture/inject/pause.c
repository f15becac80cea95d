#include "capture/inject/pause.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "base/map.h"
#include "capture/inject/filters.h"
#include "capture/inject/stop_guard.h"
#include "capture/inject/transfers.h"
#include "capture/processes/proc_files.h"

/* Threads have this long to stop. After it, those that have are let go, and run for REST_NS. */
#define PROMPT_STOP_NS (20 * MILLISECOND)
#define PROMPT_STOP_PER_THREAD_NS (20 * MICROSECOND)
#define REST_NS (50 * MILLISECOND)
#define WORK_PER_PAUSE_NS (3 * MILLISECOND)
/* Stopping many threads is slow in itself, so such a process gets fewer and longer pauses. */
#define WORK_PER_THREAD_NS (4 * MICROSECOND)

static bool runs_program(pid_t pid, pid_t tid)
{
    struct proc_status status;
    return proc_read_thread_status(pid, tid, &status) && !status.is_zombie &&
           !status.is_kernel_worker;
}

static bool add_paused(struct tracee *tracee, pid_t tid)
{
    struct paused_thread thread = {.tid = tid};
    if (!host_processor->ptrace->get_registers(tid, &thread.registers))
        return false;
    if (host_processor->ptrace->undo_interruption(&thread.registers))
        host_processor->ptrace->set_registers(tid, &thread.registers);
    vector_push(&tracee->threads, thread);
    return true;
}

/* A thread that execs takes the id of its process. */
static bool has_taken_first_id(const struct tracee *tracee, pid_t tid)
{
    return tid != tracee->pid && !tracee_runs_same_program(tracee) &&
           is_traced_by_dwell(tracee->pid);
}

bool tracee_collect_stops(struct tracee *tracee)
{
    size_t count = tracee->stopping.count;
    tracee->stopping.count = 0;
    for (size_t i = 0; i < count; i++) {
        pid_t tid = (pid_t)tracee->stopping.items[i];
        int status = 0;
        enum thread_news news = tracee_poll_stop(tid, &status);
        if (news == THREAD_HAS_GONE && has_taken_first_id(tracee, tid))
            news = tracee_poll_stop(tid = tracee->pid, &status);
        /* One that is killed before its registers are read has yet to be collected. */
        if (news == THREAD_HAS_GONE ||
            (status >> 16 == PTRACE_EVENT_STOP && add_paused(tracee, tid)))
            continue;
        if (news == THREAD_HAS_STOPPED) { /* a signal came first, and is passed on */
            ptrace(PTRACE_INTERRUPT, tid, 0, 0);
            ptrace(PTRACE_CONT, tid, 0, signal_of_stop(status));
        }
        tracee->stopping.items[tracee->stopping.count++] = (uint32_t)tid;
    }
    return tracee->stopping.count < count;
}

/* waitpid does not report the exit of a main thread while other threads live, so ask /proc. */
static void forget_ended(struct tracee *tracee)
{
    size_t kept = 0;
    vector_each (tid, &tracee->stopping)
        if (runs_program(tracee->pid, (pid_t)*tid))
            tracee->stopping.items[kept++] = *tid;
    tracee->stopping.count = kept;
}

static void await_prompt_stops(struct tracee *tracee)
{
    int64_t count = (int64_t)(tracee->threads.count + tracee->stopping.count);
    int64_t limit_ns = PROMPT_STOP_NS + count * PROMPT_STOP_PER_THREAD_NS;
    while (tracee->stopping.count) {
        int64_t waited_ns = monotonic_ns() - tracee->paused_at_ns;
        if (tracee_collect_stops(tracee))
            continue;
        if (waited_ns >= limit_ns)
            break;
        tracee_back_off(waited_ns);
    }
    forget_ended(tracee);
}

/* Stops the threads that are not in `seen` yet, and adds them to it. */
static struct error *pause_new_threads(struct tracee *tracee, struct map *seen)
{
    AUTO_VECTOR u32_vector tids = {0};
    struct error *error = NULL;
    proc_list_threads(tracee->pid, &tids);
    vector_each (tid, &tids) {
        if (error || map_insert(seen, *tid)->number++ || !runs_program(tracee->pid, (pid_t)*tid))
            continue;
        if (ptrace(PTRACE_SEIZE, *tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
            vector_push(&tracee->stopping, *tid);
        else if (errno != ESRCH && runs_program(tracee->pid, (pid_t)*tid))
            error = (errno = EPERM, explain_ptrace_denial(tracee->pid));
    }
    if (!tracee->threads.count)
        tracee->paused_at_ns = monotonic_ns();
    vector_each (tid, &tracee->stopping)
        ptrace(PTRACE_INTERRUPT, *tid, 0, 0);
    await_prompt_stops(tracee);
    return error;
}

/* The link count of /proc/PID/task is the number of threads plus 2. Listing them is much slower. */
static bool has_paused_all(const struct tracee *tracee)
{
    AUTO_FREE char *path = format_string("/proc/%d/task", tracee->pid);
    struct stat folder;
    return stat(path, &folder) == 0 && folder.st_nlink == tracee->threads.count + 2;
}

/* Leaves threads in `stopping` if they are slow to stop. */
static struct error *try_to_pause(struct tracee *tracee)
{
    CLEANUP(map_deinit) struct map seen = {0};
    vector_each (thread, &tracee->threads)
        map_insert(&seen, (uint64_t)thread->tid)->number++;
    vector_each (tid, &tracee->stopping)
        map_insert(&seen, *tid)->number++;
    size_t known;
    do {
        known = seen.count;
        TRY(pause_new_threads(tracee, &seen));
    } while (known != seen.count && !tracee->stopping.count && !has_paused_all(tracee));
    return NULL;
}

void tracee_release_stopped(struct tracee *tracee)
{
    if (!tracee->threads.count)
        return;
    transfers_finish(tracee);
    vector_each (thread, &tracee->threads) {
        host_processor->ptrace->prepare_release(thread->tid, &thread->registers);
        if (ptrace(PTRACE_DETACH, thread->tid, 0, 0) != 0) /* it has been killed */
            vector_push(&tracee->stopping, (uint32_t)thread->tid);
    }
    int64_t pause_ns = monotonic_ns() - tracee->paused_at_ns;
    tracee->longest_pause_ns = GREATER(tracee->longest_pause_ns, pause_ns);
    DEBUG_LOG(DEBUG_INJECT, "process %d: paused %zu thread(s) for %" PRId64 " us", tracee->pid,
              tracee->threads.count, pause_ns / MICROSECOND);
    tracee->threads.count = 0;
}

/*
 * Lets the process run until the slow threads have stopped, and for REST_NS at least. If the last
 * of them stops after that, it is left stopped: otherwise a thread that is always slow to stop
 * could never be paused with the rest.
 */
static void await_stragglers(struct tracee *tracee, int64_t deadline_ns)
{
    int64_t rested_ns = monotonic_ns() + REST_NS;
    do {
        tracee_release_stopped(tracee);
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        tracee->paused_at_ns = monotonic_ns();
        tracee_collect_stops(tracee);
        forget_ended(tracee);
    } while (tracee->paused_at_ns < (tracee->stopping.count ? deadline_ns : rested_ns));
}

struct error *tracee_pause(struct tracee *tracee)
{
    tracee->allows_no_calls = tracee->has_own_filter = has_own_filter(tracee->pid);
    for (int64_t deadline_ns = monotonic_ns() + STOP_PATIENCE_NS;;) {
        if (!tracee->threads.count)
            TRY(survey_await_calm(&tracee->survey, tracee->pid, deadline_ns));
        stop_guard_begin();
        if (!tracee_runs_same_program(tracee))
            return error_new("it has ended, or has started another program");
        TRY(try_to_pause(tracee));
        if (!tracee->stopping.count && !tracee->threads.count)
            return error_new("it has ended");
        if (!tracee->stopping.count) {
            tracee->allows_no_calls = false;
            return tracee->has_own_filter ? filters_check(tracee) : NULL;
        }
        uint32_t straggler = tracee->stopping.items[0];
        DEBUG_LOG(DEBUG_INJECT, "process %d: thread %u is slow to stop, so the others go on",
                  tracee->pid, straggler);
        await_stragglers(tracee, deadline_ns);
        if (monotonic_ns() >= deadline_ns)
            return error_new("its thread %u does not stop, as it waits in the kernel", straggler);
    }
}

void tracee_release(struct tracee *tracee)
{
    tracee_collect_stops(tracee);
    tracee_release_stopped(tracee);
}

void tracee_resume(struct tracee *tracee)
{
    tracee_release(tracee);
    stop_guard_end();
}

int64_t tracee_work_deadline(const struct tracee *tracee)
{
    return monotonic_ns() + WORK_PER_PAUSE_NS + (int64_t)tracee->threads.count * WORK_PER_THREAD_NS;
}

struct error *pause_gently(struct tracee *tracee, const struct injected_library *library)
{
    transfers_use_library(tracee, library);
    struct error *error = tracee_pause(tracee);
    transfers_finish(tracee);
    return error;
}

void tracee_leave(struct tracee *tracee)
{
    if (tracee->pid)
        tracee_resume(tracee);
    tracee_deinit(tracee);
}

bool tracee_interrupt(struct tracee *tracee, pid_t tid)
{
    stop_guard_begin_brief();
    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) != 0)
        return false;
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    tracee->paused_at_ns = monotonic_ns();
    vector_push(&tracee->stopping, (uint32_t)tid);
    return true;
}

bool tracee_is_stopping(const struct tracee *tracee, pid_t tid)
{
    vector_each (stopping, &tracee->stopping)
        if (*stopping == (uint32_t)tid)
            return true;
    return false;
}

struct error *tracee_try_on_child(void)
{
    pid_t child = fork();
    if (child < 0)
        return error_from_errno("cannot start a process");
    if (!child)
        _exit((int)sleep(60));
    struct tracee tracee;
    struct error *error = tracee_init(&tracee, child) ?: tracee_pause(&tracee);
    tracee_leave(&tracee);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return error;
}

struct error *tracee_catch_exec(pid_t pid)
{
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) != 0)
        return explain_ptrace_denial(pid);
    stop_guard_begin();
    return NULL;
}

void tracee_await_exec(pid_t pid)
{
    siginfo_t stop;
    int status;
    while (waitid(P_PID, (id_t)pid, &stop, WEXITED | WNOWAIT) == 0 && stop.si_code == CLD_TRAPPED &&
           stop.si_status >> 8 != PTRACE_EVENT_EXEC && waitpid(pid, &status, 0) == pid)
        ptrace(PTRACE_CONT, pid, 0, signal_of_stop(status));
}

static bool pause_at_start(struct tracee *tracee, int status)
{
    tracee->paused_at_ns = monotonic_ns();
    if (!tracee_settle(tracee->pid, status) || !add_paused(tracee, tracee->pid))
        return false;
    vector_last(&tracee->threads).is_examined = true; /* its call was not interrupted */
    return true;
}

struct error *tracee_init_caught(struct tracee *tracee, pid_t pid)
{
    struct error *error = tracee_init(tracee, pid);
    if (pause_at_start(tracee, W_STOPCODE(SYSTEM_CALL_STOP)))
        return error;
    error_free(error);
    return error_new("it ended as it started");
}

struct error *tracee_init_at_exec(struct tracee *tracee, pid_t pid)
{
    int status;
    bool is_stopped = tracee_await_stop(pid, &status);
    while (is_stopped && status >> 16 != PTRACE_EVENT_EXEC)
        is_stopped = ptrace(PTRACE_CONT, pid, 0, signal_of_stop(status)) == 0 &&
                     tracee_await_stop(pid, &status);
    return is_stopped ? tracee_init_caught(tracee, pid) : error_new("it ended as it started");
}

struct error *tracee_run_to_thread_pointer(struct tracee *tracee)
{
    pid_t pid = tracee->pid;
    int status = W_STOPCODE(SYSTEM_CALL_STOP);
    thread_registers registers;
    bool is_stopped = true;
    tracee->threads.count = 0;
    while (is_stopped && host_processor->ptrace->get_registers(pid, &registers) &&
           !host_processor->ptrace->thread_pointer(&registers))
        is_stopped = ptrace(PTRACE_SYSCALL, pid, 0, signal_of_stop(status)) == 0 &&
                     tracee_await_stop(pid, &status);
    return is_stopped && pause_at_start(tracee, status)
               ? NULL
               : error_new("it did not start as programs with a C library do");
}
