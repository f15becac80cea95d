#include "capture/inject/tracee.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "capture/inject/machine.h"
#include "capture/proc_files.h"

#define STOP_PATIENCE_NS (5 * SECOND)
#define BUSY_WAIT_NS (20 * MICROSECOND)

enum {
    YAMA_NOBODY = 3,
    MAX_AUXILIARY_SIZE = 4096,
};

static struct error *explain_denial(pid_t pid)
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
    *tracee = (struct tracee){pid, open(memory, O_RDWR | O_CLOEXEC)};
    AUTO_BUFFER struct buffer contents = {0};
    if (tracee->memory < 0 || !read_file(auxiliary, MAX_AUXILIARY_SIZE, &contents))
        return explain_denial(pid);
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
    tracee_resume(tracee);
    close_pointee(&tracee->memory);
    vector_free(&tracee->threads);
    tracee->pid = 0;
}

bool tracee_await_stop(pid_t tid, int *status)
{
    for (int64_t start_ns = monotonic_ns(), waited_ns = 0; waited_ns < STOP_PATIENCE_NS;
         waited_ns = monotonic_ns() - start_ns) {
        pid_t found = waitpid(tid, status, __WALL | WNOHANG);
        if (found)
            return found == tid && WIFSTOPPED(*status);
        if (waited_ns > BUSY_WAIT_NS)
            nanosleep(&(struct timespec){.tv_nsec = LESSER(waited_ns / 8, MILLISECOND)}, NULL);
    }
    errno = ETIMEDOUT;
    return false;
}

/* The signal that a thread in this stop is about to get, or 0. */
static long signal_of(int status)
{
    return status >> 16 || WSTOPSIG(status) == (SIGTRAP | 0x80) ? 0 : WSTOPSIG(status);
}

bool tracee_settle(pid_t tid, int status)
{
    while (status >> 16 != PTRACE_EVENT_STOP)
        if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) != 0 ||
            ptrace(PTRACE_CONT, tid, 0, signal_of(status)) != 0 || !tracee_await_stop(tid, &status))
            return false;
    return true;
}

static bool has_ended(pid_t tid)
{
    struct proc_status status;
    return !proc_read_status(tid, &status) || status.is_zombie;
}

static bool add_paused(struct tracee *tracee, pid_t tid)
{
    struct paused_thread thread = {tid};
    if (ptrace(PTRACE_GETREGS, tid, 0, &thread.registers) != 0)
        return false;
    if (machine_undo_interruption(&thread.registers))
        ptrace(PTRACE_SETREGS, tid, 0, &thread.registers);
    vector_push(&tracee->threads, thread);
    return true;
}

/* Those that have started since the last look. `seen` has the rest. */
static struct error *pause_new_threads(struct tracee *tracee, struct map *seen)
{
    AUTO_VECTOR u32_vector tids = {0};
    AUTO_VECTOR u32_vector seized = {0};
    struct error *error = NULL;
    proc_list_threads(tracee->pid, &tids);
    vector_each (tid, &tids) {
        if (error || map_insert(seen, *tid)->number++)
            continue;
        if (ptrace(PTRACE_SEIZE, *tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
            vector_push(&seized, *tid);
        else if (errno != ESRCH && !has_ended((pid_t)*tid))
            error = (errno = EPERM, explain_denial(tracee->pid));
    }
    if (!tracee->threads.count)
        tracee->paused_at_ns = monotonic_ns();
    vector_each (tid, &seized)
        ptrace(PTRACE_INTERRUPT, *tid, 0, 0);
    vector_each (tid, &seized) {
        int status;
        errno = 0;
        if (!(tracee_await_stop((pid_t)*tid, &status) && tracee_settle((pid_t)*tid, status) &&
              add_paused(tracee, (pid_t)*tid)) &&
            errno == ETIMEDOUT && !error && !has_ended((pid_t)*tid))
            error = error_new("its thread %u does not stop, as it waits in the kernel", *tid);
    }
    return error;
}

struct error *tracee_pause(struct tracee *tracee)
{
    CLEANUP(map_deinit) struct map seen = {0};
    for (size_t known = SIZE_MAX; known != seen.count;) {
        known = seen.count;
        TRY(pause_new_threads(tracee, &seen));
    }
    return tracee->threads.count ? NULL : error_new("it has ended");
}

void tracee_resume(struct tracee *tracee)
{
    if (tracee->threads.count)
        tracee->longest_pause_ns =
            GREATER(tracee->longest_pause_ns, monotonic_ns() - tracee->paused_at_ns);
    vector_each (thread, &tracee->threads)
        ptrace(PTRACE_DETACH, thread->tid, 0, 0);
    tracee->threads.count = 0;
}

struct error *tracee_catch_exec(pid_t pid)
{
    return ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) == 0
               ? NULL
               : explain_denial(pid);
}

struct error *tracee_init_at_exec(struct tracee *tracee, pid_t pid, bool awaits_thread_pointer)
{
    int status;
    bool is_stopped = tracee_await_stop(pid, &status);
    while (is_stopped && status >> 16 != PTRACE_EVENT_EXEC)
        is_stopped =
            ptrace(PTRACE_CONT, pid, 0, signal_of(status)) == 0 && tracee_await_stop(pid, &status);
    struct user_regs_struct registers;
    while (is_stopped && awaits_thread_pointer && ptrace(PTRACE_GETREGS, pid, 0, &registers) == 0 &&
           !machine_has_thread_pointer(&registers))
        is_stopped = ptrace(PTRACE_SYSCALL, pid, 0, signal_of(status)) == 0 &&
                     tracee_await_stop(pid, &status);
    if (!is_stopped || !tracee_settle(pid, status))
        return error_new("it did not start as programs with a C library do");
    struct error *error = tracee_init(tracee, pid);
    tracee->paused_at_ns = monotonic_ns();
    add_paused(tracee, pid);
    return error;
}

bool tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    return pread(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

size_t tracee_read_some(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    ssize_t read = process_vm_readv(tracee->pid, &(struct iovec){bytes, size}, 1,
                                    &(struct iovec){(void *)address, size}, 1, 0);
    return read > 0 ? (size_t)read : 0;
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size;
}
