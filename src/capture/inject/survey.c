#include "capture/inject/survey.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "capture/processes/proc_files.h"
#include "capture/waits/thread_probe.h"

static bool wait_a_little(int64_t deadline_ns)
{
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return monotonic_ns() < deadline_ns;
}

static bool sleeps_uninterruptibly(pid_t pid, pid_t tid)
{
    struct proc_status status;
    return proc_read_thread_status(pid, tid, &status) && status.is_uninterruptible;
}

/*
 * A thread in an uninterruptible sleep, as for a disk or after vfork, cannot stop, and the stopped
 * threads would wait for it. So wait until it wakes. One that goes from sleep to sleep is never
 * seen awake, so a rise in its count of context switches is enough.
 */
static bool await_waking(pid_t pid, pid_t tid, int64_t deadline_ns)
{
    struct proc_switches first, now;
    if (!sleeps_uninterruptibly(pid, tid) || !proc_read_switches(pid, tid, &first))
        return true;
    while (wait_a_little(deadline_ns))
        if (!sleeps_uninterruptibly(pid, tid) || !proc_read_switches(pid, tid, &now) ||
            now.voluntary != first.voluntary)
            return true;
    return false;
}

/* Under SO_LINGER, or on a terminal, these wait for output to drain, and cannot be restarted. */
static bool is_closing(long number)
{
#ifdef SYS_dup2 /* newer processors lack it */
    if (number == SYS_dup2)
        return true;
#endif
    return number == SYS_close || number == SYS_close_range || number == SYS_dup3;
}

static void note_receiver(struct survey *survey, pid_t tid, uint64_t address)
{
    struct msghdr message;
    if (process_vm_readv(tid, &(struct iovec){.iov_base = &message, .iov_len = sizeof message}, 1,
                         &(struct iovec){.iov_base = (void *)address, .iov_len = sizeof message}, 1,
                         0) == sizeof message)
        vector_push(
            &survey->receivers,
            {.tid = tid, .message = address, .control_size = (uint32_t)message.msg_controllen});
}

/* Returns a thread that waits in a close, or 0. */
static pid_t look_at_calls(struct survey *survey, pid_t pid)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    survey->receivers.count = 0;
    vector_each (tid, &tids) {
        struct proc_system_call call;
        if (!proc_read_system_call(pid, (pid_t)*tid, &call))
            continue;
        if (is_closing(call.number))
            return (pid_t)*tid;
        if (call.number == SYS_recvmsg)
            note_receiver(survey, (pid_t)*tid, call.arguments[1]);
    }
    return 0;
}

/*
 * A close wakes now and then, as for an acknowledgement, and /proc names no call of a thread that
 * can run. So it is over only once the thread waits elsewhere, or has run for longer than a waking.
 */
static bool await_end_of_close(pid_t pid, pid_t tid, int64_t deadline_ns)
{
    CLEANUP(thread_probe_deinit) struct thread_probe probe = {.pid = pid, .tid = tid};
    struct schedstat in_close = {0}, now;
    thread_probe_schedstat(&probe, &in_close);
    while (wait_a_little(deadline_ns)) {
        struct proc_system_call call;
        if (!thread_probe_schedstat(&probe, &now))
            return true;
        if (proc_read_system_call(pid, tid, &call)) {
            if (!is_closing(call.number))
                return true;
            in_close = now;
            continue;
        }
        char state = thread_probe_state(&probe);
        if ((state != 'R' && state != 'S') || now.ran_ns - in_close.ran_ns > MILLISECOND)
            return true;
    }
    return false;
}

struct error *survey_await_calm(struct survey *survey, pid_t pid, int64_t deadline_ns)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids)
        if (!await_waking(pid, (pid_t)*tid, deadline_ns))
            return error_new("its thread %u cannot stop, as it waits in the kernel", *tid);
    for (pid_t closer; (closer = look_at_calls(survey, pid));)
        if (!await_end_of_close(pid, closer, deadline_ns))
            return error_new("its thread %d waits in close(), which a pause would cut short",
                             closer);
    return NULL;
}

uint32_t survey_control_size(const struct survey *survey, pid_t tid, uint64_t message)
{
    vector_each (receiver, &survey->receivers)
        if (receiver->tid == tid && receiver->message == message)
            return receiver->control_size;
    return 0;
}

void survey_deinit(struct survey *survey)
{
    vector_free(&survey->receivers);
}
