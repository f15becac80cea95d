#include "base/scheduling.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define SHORTEST_SLICE_NS (100 * MICROSECOND)

void ask_for_prompt_wakeups(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0}; /* the kernel's struct sched_attr, which older C libraries lack */
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.flags |= SCHED_FLAG_RESET_ON_FORK;
    attributes.slice_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int start_thread_without_signals(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *), void *argument)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(thread, attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}

void monotonic_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
}
