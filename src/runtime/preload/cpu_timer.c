#include "runtime/preload/cpu_timer.h"

#include <time.h>
#include <ucontext.h>

#include "runtime/core/host.h"
#include "runtime/core/stack_copy.h"
#include "runtime/preload/signal_stack.h"

enum {
    KERNEL_SIGNAL_SET_SIZE = 8
};

#ifndef sigev_notify_thread_id /* glibc names it only from 2.41 */
#define sigev_notify_thread_id _sigev_un._tid
#endif

static bool has_signal;
/*
 * The action that glibc or the program set for the signal. It gets those that are not the timer's.
 */
static volatile struct kernel_action displaced;
static THREAD_LOCAL struct ring_writer writer;
static THREAD_LOCAL int timer;
static THREAD_LOCAL uint64_t timer_owner; /* a forked child does not inherit the timer */

static void delete_timer(void)
{
    if (timer_owner && timer_owner == connection_owner())
        SYSTEM_CALL(timer_delete, timer);
    timer_owner = 0;
}

static void pass_on(int signal, siginfo_t *info, void *context)
{
    void (*handler)(int, siginfo_t *, void *) = displaced.handler;
    if ((void *)handler == (void *)SIG_DFL) {
        SYSTEM_CALL(rt_sigaction, signal, &(struct kernel_action){0}, NULL, KERNEL_SIGNAL_SET_SIZE);
        SYSTEM_CALL(tkill, machine_thread_id(), signal);
    } else if ((void *)handler != (void *)SIG_IGN) {
        handler(signal, info, context);
    }
}

/*
 * When two signals are pending, the kernel sets up one handler's frame and at once interrupts it
 * with the other. The first handler has not run yet, so the sample belongs to the code that it
 * interrupted.
 */
static void read_running_context(const ucontext_t *context, uint64_t registers[REGISTER_COUNT])
{
    for (;;) {
        machine_read_context(context, registers);
        int signal;
        struct kernel_action action = {0};
        context = machine_context_at_handler(registers, &signal);
        if (!context ||
            SYSTEM_CALL(rt_sigaction, signal, NULL, &action, KERNEL_SIGNAL_SET_SIZE) != 0 ||
            (uintptr_t)action.handler != registers[REGISTER_PC])
            return;
    }
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TIMER) {
        pass_on(signal, info, context);
        return;
    }
    struct session *session = connection_session();
    if (!session || !timer_owner) {
        delete_timer();
        return;
    }
    /* CPU timers fire only at the kernel's tick, which may be several periods long. */
    uint64_t periods = 1 + (uint64_t)info->si_overrun;
    uint64_t registers[REGISTER_COUNT];
    read_running_context(context, registers);
    struct wire_cpu_sample *sample =
        stack_copy_reserve(&writer, DROP_WHEN_FULL, registers[REGISTER_SP], sizeof *sample);
    if (!sample) {
        session->lost_periods += periods;
        return;
    }
    sample->periods = periods;
    machine_copy(sample->stack.registers, registers, sizeof registers);
    size_t copied = stack_copy_fill(&sample->stack);
    sample->stack.flags |= machine_left_system_call(registers) ? STACK_LEFT_SYSTEM_CALL : 0;
    ring_writer_commit(&writer, WIRE_CPU_SAMPLE, sizeof *sample + copied);
}

void cpu_timer_reclaim_signal(void)
{
    struct session *session = connection_session();
    struct kernel_action action = {0};
    if (!session || !session->timer_period_ns ||
        SYSTEM_CALL(rt_sigaction, SAMPLING_SIGNAL, NULL, &action, KERNEL_SIGNAL_SET_SIZE) != 0 ||
        action.handler == on_signal)
        return;
    displaced = action;
    has_signal = true;
    action = (struct kernel_action){
        .handler = on_signal, .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK, .mask = UINT64_MAX};
    machine_complete_action(&action);
    SYSTEM_CALL(rt_sigaction, SAMPLING_SIGNAL, &action, NULL, KERNEL_SIGNAL_SET_SIZE);
}

/* The program might reset the signal to SIG_DFL, which kills. So its action is only remembered. */
bool host_emulates_sigaction(int signal, const struct kernel_action *wanted,
                             struct kernel_action *previous)
{
    if (signal != SAMPLING_SIGNAL || !has_signal)
        return false;
    struct kernel_action was = displaced;
    if (wanted)
        displaced = *wanted;
    if (previous)
        *previous = was;
    return true;
}

static struct timespec timespec_of(int64_t nanoseconds)
{
    return (struct timespec){.tv_sec = nanoseconds / 1000000000,
                             .tv_nsec = nanoseconds % 1000000000};
}

void cpu_timer_start_thread(void)
{
    struct session *session = connection_session();
    if (!session || !session->timer_period_ns)
        return;
    cpu_timer_reclaim_signal();
    SYSTEM_CALL(rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){UINT64_C(1) << (SAMPLING_SIGNAL - 1)},
                NULL, KERNEL_SIGNAL_SET_SIZE);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLING_SIGNAL};
    event.sigev_notify_thread_id = machine_thread_id();
    if (!signal_stack_start_thread() ||
        SYSTEM_CALL(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0) {
        connection_report(TROUBLE_NO_TIMER);
        return;
    }
    timer_owner = connection_owner();
    /* Starting half-way rounds a thread's time to the nearest period, and not down. */
    struct itimerspec times = {.it_interval = timespec_of(session->timer_period_ns),
                               .it_value = timespec_of(session->timer_period_ns / 2)};
    SYSTEM_CALL(timer_settime, timer, 0, &times);
}

void cpu_timer_stop_thread(void)
{
    delete_timer();
    ring_writer_close(&writer);
    signal_stack_stop_thread();
}
