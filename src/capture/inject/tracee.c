#include "capture/inject/tracee.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/processes/proc_files.h"

#define BUSY_WAIT_NS (20 * MICROSECOND)

enum {
    YAMA_NOBODY = 3,
    MAX_AUXILIARY_SIZE = 4096,
};

struct error *explain_ptrace_denial(pid_t pid)
{
    int64_t scope = 0, tracer = 0, owner = geteuid();
    if (errno != EPERM && errno != EACCES)
        return error_from_errno("ptrace");
    proc_read_setting("/proc/sys/kernel/yama/ptrace_scope", &scope);
    proc_read_status_number(pid, "Uid", &owner);
    if (proc_read_status_number(pid, "TracerPid", &tracer) && tracer)
        return error_new("process %d is tracing it already; detach that first", (int)tracer);
    if (scope >= YAMA_NOBODY)
        return error_new("permission denied: kernel.yama.ptrace_scope is 3, which turns ptrace off "
                         "until the machine restarts with a lower setting");
    if (geteuid() && owner != geteuid())
        return error_new("permission denied: it belongs to user %d; run dwell as that user, or "
                         "with sudo",
                         (int)owner);
    if (geteuid() && scope)
        return error_new("permission denied: kernel.yama.ptrace_scope is %d; run dwell with sudo, "
                         "or `sudo sysctl kernel.yama.ptrace_scope=0`",
                         (int)scope);
    return error_new("permission denied: it is privileged or not dumpable, or ptrace is not "
                     "allowed here; run dwell as root with CAP_SYS_PTRACE (for Docker, "
                     "--cap-add=SYS_PTRACE)");
}

struct error *tracee_init(struct tracee *tracee, pid_t pid)
{
    AUTO_FREE char *memory = format_string("/proc/%d/mem", pid);
    AUTO_FREE char *auxiliary = format_string("/proc/%d/auxv", pid);
    *tracee = (struct tracee){.pid = pid, .memory = open(memory, O_RDWR | O_CLOEXEC)};
    AUTO_BUFFER struct buffer contents = {0};
    if (tracee->memory < 0 || !read_file(auxiliary, MAX_AUXILIARY_SIZE, &contents))
        return explain_ptrace_denial(pid);
    for (struct cursor pairs = cursor_over(contents.items, contents.count); cursor_left(&pairs);) {
        uint64_t key = cursor_u64(&pairs);
        uint64_t value = cursor_u64(&pairs);
        tracee->entry = key == AT_ENTRY ? value : tracee->entry;
    }
    return tracee->entry ? NULL : error_new("it runs no program");
}

void tracee_deinit(struct tracee *tracee)
{
    if (!tracee->pid)
        return;
    close_pointee(&tracee->memory);
    vector_free(&tracee->threads);
    vector_free(&tracee->stopping);
    survey_deinit(&tracee->survey);
    tracee->pid = 0;
}

void tracee_back_off(int64_t waited_ns)
{
    if (waited_ns > BUSY_WAIT_NS)
        nanosleep(&(struct timespec){.tv_nsec = LESSER(waited_ns / 8, MILLISECOND)}, NULL);
}

static bool is_own_child(pid_t tid)
{
    int64_t pid = 0, parent = 0;
    return proc_read_status_number(tid, "Tgid", &pid) && pid == tid &&
           proc_read_status_number(tid, "PPid", &parent) && parent == getpid();
}

enum thread_news tracee_poll_stop(pid_t tid, int *status)
{
    siginfo_t news = {0};
    if (waitid(P_PID, (id_t)tid, &news, WEXITED | __WALL | WNOHANG | WNOWAIT) != 0)
        return THREAD_HAS_GONE;
    if (news.si_pid && news.si_code != CLD_TRAPPED) {
        /* Its parent cannot collect it until its tracer has. */
        if (!is_own_child(tid))
            waitpid(tid, NULL, __WALL | WNOHANG);
        return THREAD_HAS_GONE;
    }
    /* Without WEXITED, as it may have been killed since. */
    if (!news.si_pid || waitid(P_PID, (id_t)tid, &news, WSTOPPED | __WALL | WNOHANG) != 0 ||
        !news.si_pid)
        return THREAD_RUNS_ON;
    *status = W_STOPCODE(news.si_status);
    return THREAD_HAS_STOPPED;
}

bool tracee_await_stop(pid_t tid, int *status)
{
    for (int64_t start_ns = monotonic_ns(), waited_ns = 0; waited_ns < STOP_PATIENCE_NS;
         waited_ns = monotonic_ns() - start_ns) {
        enum thread_news news = tracee_poll_stop(tid, status);
        if (news != THREAD_RUNS_ON)
            return news == THREAD_HAS_STOPPED;
        tracee_back_off(waited_ns);
    }
    return false;
}

long signal_of_stop(int status)
{
    return status >> 16 || WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
}

bool tracee_settle(pid_t tid, int status)
{
    while (status >> 16 != PTRACE_EVENT_STOP)
        if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) != 0 ||
            ptrace(PTRACE_CONT, tid, 0, signal_of_stop(status)) != 0 ||
            !tracee_await_stop(tid, &status))
            return false;
    return true;
}

int tracee_run_until_set(const struct tracee *tracee, pid_t tid, uint64_t flag, bool *is_set)
{
    int status;
    uint64_t word = 0;
    ptrace(PTRACE_CONT, tid, 0, 0);
    for (int64_t start_ns = monotonic_ns(), waited_ns = 0;
         tracee_read(tracee, flag, &word, sizeof word) && !word && waited_ns < STOP_PATIENCE_NS;
         waited_ns = monotonic_ns() - start_ns) {
        enum thread_news news = tracee_poll_stop(tid, &status);
        if (news == THREAD_RUNS_ON)
            tracee_back_off(waited_ns);
        else if (news == THREAD_HAS_GONE)
            return 0;
        else if (signal_of_stop(status) && signal_of_stop(status) != SIGSTOP)
            return W_STOPCODE(SYSTEM_CALL_STOP); /* our code faulted; the program must not see it */
        else
            ptrace(PTRACE_CONT, tid, 0, signal_of_stop(status));
    }
    *is_set = word;
    return ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && tracee_await_stop(tid, &status) ? status : 0;
}

bool is_traced_by_dwell(pid_t tid)
{
    int64_t tracer = 0;
    return proc_read_status_number(tid, "TracerPid", &tracer) && tracer == gettid();
}

/* The descriptor is of the memory that it had when that was opened. */
bool tracee_runs_same_program(const struct tracee *tracee)
{
    return tracee_read(tracee, tracee->entry, &(char){0}, 1);
}

bool tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    return pread(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

size_t tracee_read_some(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    ssize_t read =
        process_vm_readv(tracee->pid, &(struct iovec){.iov_base = bytes, .iov_len = size}, 1,
                         &(struct iovec){.iov_base = (void *)address, .iov_len = size}, 1, 0);
    return read > 0 ? (size_t)read : 0;
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size;
}
