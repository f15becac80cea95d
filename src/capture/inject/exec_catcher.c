#include "capture/inject/exec_catcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "capture/inject/tracee.h"
#include "capture/processes/preloading.h"
#include "capture/processes/proc_files.h"

enum {
    /* Between its hook and its execve, a child of Go's resets every signal's action. */
    MAX_STOPS = 1000,
    MAX_GENERATIONS = 1000,
};

/* Waiting this long for a thread's next stop is quicker than a round of the recorder's. */
#define PROMPT_STOP_NS (100 * MICROSECOND)

void exec_catcher_start(struct exec_catcher *catcher, struct session *session)
{
    *catcher = (struct exec_catcher){.session = session};
    session->catches_execs = true;
}

static bool is_descendant(pid_t pid)
{
    struct proc_status status = {.parent = pid};
    for (int i = 0; i < MAX_GENERATIONS && proc_read_status(status.parent, &status); i++)
        if (status.parent == getpid())
            return true;
    return false;
}

/* False to try again later, as the ptrace sampler has the thread. */
static bool begin_watching(struct exec_catcher *catcher, pid_t tid)
{
    int64_t pid;
    /* The program can write any id there. */
    if (exec_catcher_is_tracing(catcher, tid) || !proc_read_status_number(tid, "Tgid", &pid) ||
        !is_descendant((pid_t)pid))
        return true;
    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) != 0)
        return !is_traced_by_dwell(tid);
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    vector_push(&catcher->watched, {.pid = (pid_t)pid, .tid = tid});
    return true;
}

/* How dwell reaches the file that the thread names. To free. */
static char *locate(pid_t tid, int folder, uint64_t name_address)
{
    char name[PATH_MAX] = "";
    tracee_read_some(&(struct tracee){.pid = tid}, name_address, name, sizeof name - 1);
    if (starts_with(name, "/proc/self/"))
        return format_string("/proc/%d/%s", tid, name + strlen("/proc/self/"));
    if (*name == '/' || folder == AT_FDCWD)
        return format_string("/proc/%d/%s/%s", tid, *name == '/' ? "root" : "cwd", name);
    return format_string("/proc/%d/fd/%d%s%s", tid, folder, *name ? "/" : "", name);
}

static bool is_wanted(const char *path, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || status->st_mode & (S_ISUID | S_ISGID) ||
        getxattr(path, "security.capability", NULL, 0) > 0)
        return false;
    enum preload_obstacle obstacle = preloading_obstacle(path);
    return obstacle == OBSTACLE_STATIC ||
           (obstacle != OBSTACLE_32_BIT && obstacle != OBSTACLE_FOREIGN && preloading_is_go(path));
}

/* Whether to go on tracing a thread that is about to make a system call. */
static bool stays_for_call(struct watched_thread *thread, const struct cut_call *call)
{
    if (call->number != SYS_execve && call->number != SYS_execveat)
        /* A goroutine may have moved to another thread, and a debugger's child has its own tracer.
         */
        return !thread->has_tried_exec && call->number != SYS_futex &&
               call->number != SYS_epoll_pwait && call->number != SYS_ptrace;
    thread->has_tried_exec = true;
    AUTO_FREE char *path = call->number == SYS_execve
                               ? locate(thread->tid, AT_FDCWD, call->arguments[0])
                               : locate(thread->tid, (int)call->arguments[0], call->arguments[1]);
    struct stat status;
    /* execvp tries each folder of PATH in turn. */
    return stat(path, &status) != 0 ? errno == ENOENT : is_wanted(path, &status);
}

static bool stays_at_stop(const struct exec_catcher *catcher, struct watched_thread *thread,
                          int status)
{
    const struct ptrace_support *support = host_processor->ptrace;
    thread_registers registers;
    struct cut_call call;
    bool is_group_stop = status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
    if (!catcher->session || ++thread->stops > MAX_STOPS || is_group_stop)
        return false;
    /* As a call begins, its result is ENOSYS. */
    return WSTOPSIG(status) != SYSTEM_CALL_STOP ||
           !support->get_registers(thread->tid, &registers) ||
           !support->read_ended_call(&registers, &call) || call.done != -ENOSYS ||
           stays_for_call(thread, &call);
}

/* False once the thread is no longer the catcher's. */
static bool step(const struct exec_catcher *catcher, struct watched_thread *thread,
                 u32_vector *caught)
{
    for (int64_t until_ns = monotonic_ns() + PROMPT_STOP_NS; monotonic_ns() < until_ns;) {
        int status;
        enum thread_news news = tracee_poll_stop(thread->tid, &status);
        if (news == THREAD_HAS_GONE && thread->tid != thread->pid && thread->has_tried_exec &&
            is_traced_by_dwell(thread->pid)) {
            thread->tid = thread->pid;
        } else if (news == THREAD_HAS_GONE) {
            return false;
        } else if (news == THREAD_RUNS_ON) {
            sched_yield();
        } else if (status >> 16 == PTRACE_EVENT_EXEC) {
            vector_push(caught, (uint32_t)thread->pid);
            return false;
        } else if (stays_at_stop(catcher, thread, status)) {
            ptrace(PTRACE_SYSCALL, thread->tid, 0, signal_of_stop(status));
            until_ns = monotonic_ns() + PROMPT_STOP_NS;
        } else {
            return ptrace(PTRACE_DETACH, thread->tid, 0, signal_of_stop(status)) != 0;
        }
    }
    return true;
}

void exec_catcher_advance(struct exec_catcher *catcher, u32_vector *caught)
{
    for (size_t i = 0; catcher->session && i < ANNOUNCED_EXECS; i++) {
        _Atomic uint32_t *slot = &catcher->session->announced_execs[i];
        pid_t tid = (pid_t)*slot;
        if (tid && begin_watching(catcher, tid))
            *slot = 0;
    }
    size_t kept = 0;
    vector_each (thread, &catcher->watched)
        if (step(catcher, thread, caught))
            catcher->watched.items[kept++] = *thread;
    catcher->watched.count = kept;
}

bool exec_catcher_is_tracing(const struct exec_catcher *catcher, pid_t tid)
{
    vector_each (thread, &catcher->watched)
        if (thread->tid == tid)
            return true;
    return false;
}

void exec_catcher_finish(struct exec_catcher *catcher)
{
    if (catcher->session)
        catcher->session->catches_execs = false;
    catcher->session = NULL;
}

void exec_catcher_deinit(struct exec_catcher *catcher)
{
    vector_free(&catcher->watched);
}
