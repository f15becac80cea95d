#include "runtime/preload/threads.h"

#include <limits.h>
#include <sys/resource.h>

#include "runtime/calls/install.h"
#include "runtime/core/event_edges.h"
#include "runtime/core/host.h"
#include "runtime/core/libc_details.h"
#include "runtime/core/stack_copy.h"
#include "runtime/core/thread_hooks.h"
#include "runtime/heap/heap_sampler.h"
#include "runtime/preload/cpu_timer.h"

enum {
    /* Covers glibc's thread descriptor, and keeps clear of the guard page. */
    STACK_MARGIN = 8 << 10,
    /* Covers glibc's own frames above a thread's start function. */
    START_FRAMES_SIZE = 1 << 10,
    /* However large the limit, the kernel maps nothing else this close to the main stack. */
    MAIN_STACK_GAP = 64 << 20,
};

static pthread_key_t exit_key;
static bool has_exit_key;

/* Re-arms itself until the last round of TLS destructors, so that the program's are sampled. */
static void on_thread_exit(void *round)
{
    if ((uintptr_t)round == THREAD_END_ROUND)
        calls_stop_thread();
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(exit_key, (char *)round + 1);
        return;
    }
    cpu_timer_stop_thread();
    heap_sampler_stop_thread();
}

void host_watch_thread_exit(void)
{
    if (has_exit_key && !pthread_getspecific(exit_key))
        pthread_setspecific(exit_key, (void *)1);
}

static void adopt(uintptr_t stack_low, uintptr_t stack_top)
{
    stack_copy_set_bounds(stack_low, stack_top);
    if (!has_exit_key)
        return;
    host_watch_thread_exit();
    cpu_timer_start_thread();
}

void threads_adopt_main(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    struct rlimit limit = {0};
    SYSTEM_CALL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    /* The arguments and environment take up to a quarter of the limit. */
    size_t size = limit.rlim_cur < MAIN_STACK_GAP ? limit.rlim_cur / 4 * 3 : MAIN_STACK_GAP;
    uintptr_t top = main_stack_top();
    adopt(top - size + STACK_MARGIN, top);
}

void threads_in_new_thread(size_t stack_size)
{
    /* glibc puts a thread's descriptor at the top of its stack. */
    uintptr_t descriptor = (uintptr_t)pthread_self();
    uintptr_t top = (uintptr_t)__builtin_frame_address(0) + START_FRAMES_SIZE;
    adopt(descriptor - stack_size + STACK_MARGIN, top < descriptor ? top : descriptor);
}

bool threads_before_create(void)
{
    return host_start();
}

void threads_miss_one(void)
{
    connection_report(TROUBLE_NO_TIMER);
}

void threads_after_create(void)
{
    cpu_timer_reclaim_signal();
}
