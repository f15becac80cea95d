/*
 * To run a system call in the target, we borrow a paused thread. Its registers are saved on its own
 * stack, so it can resume even if dwell is killed.
 *
 * The thread needs a system call instruction to run, so a few bytes of code, the gadget, are
 * written over the program's entry point, which never runs again. After its system call, the gadget
 * loads the registers from the stack and returns. A function that we call returns into the gadget
 * too. Normally dwell stops the thread right after the system call, and restores the registers, the
 * stack and the entry point itself.
 */
#include "capture/inject/remote_call.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* Reads the bytes that are about to be overwritten. */
static bool save_bytes(const struct tracee *tracee, uint64_t address, size_t size,
                       struct buffer *saved)
{
    return tracee_read(tracee, address, vector_extend(saved, size), size);
}

size_t remote_call_find_left_gadget(const struct tracee *tracee)
{
    struct text gadget = host_processor->ptrace->gadget;
    AUTO_BUFFER struct buffer code = {0};
    return save_bytes(tracee, tracee->entry, gadget.length, &code) &&
                   text_equal(buffer_text(&code), gadget)
               ? gadget.length
               : 0;
}

/* Runs to the end of the gadget's system call. Returns the last stop, or 0 if the thread has gone.
 */
static int run_through_gadget(pid_t tid, uint64_t gadget, thread_registers *registers,
                              bool *is_done)
{
    const struct ptrace_support *support = host_processor->ptrace;
    int status = 0;
    for (int stops = 0; stops < 2;) { /* one as the call begins, and one as it ends */
        bool is_stop_signal = status >> 16 == 0 && WSTOPSIG(status) == SIGSTOP;
        if (ptrace(PTRACE_SYSCALL, tid, 0, is_stop_signal ? SIGSTOP : 0L) != 0 ||
            !tracee_await_stop(tid, &status) || !support->get_registers(tid, registers))
            return 0;
        if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
            stops += support->position(registers).pc == gadget + support->system_call_size;
        else if (status >> 16 == 0 && WSTOPSIG(status) != SIGSTOP)
            return W_STOPCODE(SYSTEM_CALL_STOP); /* our code faulted; the program must not see it */
    }
    *is_done = true;
    return status;
}

/* Prefers a thread in a system call. Another may be in an rseq sequence, which moving it breaks. */
static struct paused_thread *choose_thread(const struct tracee *tracee)
{
    struct paused_thread *thread = tracee->threads.items;
    vector_each (other, &tracee->threads)
        if (!host_processor->ptrace->is_in_system_call(&thread->registers))
            thread = other;
    return thread;
}

static int64_t borrow_thread(struct tracee *tracee, const struct remote_call *call,
                             uint64_t done_flag)
{
    const struct ptrace_support *support = host_processor->ptrace;
    struct paused_thread *thread = choose_thread(tracee);
    uint64_t blocked = 0;
    if (tracee->allows_no_calls)
        return -EPERM;
    if (!thread || ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof blocked, &blocked) != 0)
        return -ESRCH;
    CLEANUP(detour_deinit)
    struct detour detour =
        support->plan_remote_call(thread->tid, &thread->registers, blocked, tracee->entry, call);
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer stack = {0};
    if (!save_bytes(tracee, tracee->entry, support->gadget.length, &code) ||
        !save_bytes(tracee, detour.frame_address, detour.frame.count, &stack))
        return -EFAULT;
    bool is_done = false;
    if (tracee_write(tracee, tracee->entry, support->gadget.start, code.count) &&
        tracee_write(tracee, detour.frame_address, detour.frame.items, detour.frame.count) &&
        support->set_registers(thread->tid, &detour.registers)) {
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof blocked, &(uint64_t){UINT64_MAX});
        int status =
            done_flag ? tracee_run_until_set(tracee, thread->tid, done_flag, &is_done)
                      : run_through_gadget(thread->tid, tracee->entry, &detour.registers, &is_done);
        is_done &= status && tracee_settle(thread->tid, status);
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof blocked, &blocked);
        support->end_remote_call(thread->tid, &thread->registers, &detour);
    }
    tracee_write(tracee, detour.frame_address, stack.items, stack.count);
    tracee_write(tracee, tracee->entry, code.items, code.count);
    return !is_done ? -EIO : done_flag ? 0 : support->remote_call_result(&detour.registers, call);
}

int64_t remote_call_run(struct tracee *tracee, const struct remote_call *call)
{
    return borrow_thread(tracee, call, 0);
}

bool remote_call_run_until_set(struct tracee *tracee, uint64_t function, uint64_t argument,
                               uint64_t done_flag)
{
    return borrow_thread(tracee,
                         &(struct remote_call){.function = function, .arguments = {argument}},
                         done_flag) == 0;
}
