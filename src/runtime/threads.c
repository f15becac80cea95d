#include "runtime/threads.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sys/resource.h>
#include <threads.h>

#include "runtime/cpu_timer.h"
#include "runtime/heap_sampler.h"
#include "runtime/preload.h"
#include "runtime/stack_copy.h"

enum {
    MAX_STARTING_THREADS = 4096,
    /* Covers glibc's thread descriptor, and keeps clear of the guard page. */
    STACK_MARGIN = 8 << 10,
    /* Covers glibc's own frames above a thread's start function. */
    START_FRAMES_SIZE = 1 << 10,
    /* However large the limit, the kernel maps nothing else this close to the main stack. */
    MAIN_STACK_GAP = 64 << 20,
};

typedef void *(*start_function)(void *);

/* Carries a start function to its new thread, without a malloc that the program did not make. */
static struct launch {
    atomic_bool in_use;
    start_function start;
    void *argument;
    size_t stack_size;
} launches[MAX_STARTING_THREADS];

static __typeof__(pthread_create) *original_pthread_create;
static __typeof__(thrd_create) *original_thrd_create;
static pthread_key_t exit_key;
static bool has_exit_key;

void threads_find_originals(void)
{
    original_pthread_create = dlsym(RTLD_NEXT, "pthread_create");
    original_thrd_create = dlsym(RTLD_NEXT, "thrd_create");
}

/* Waits for the last round of destructors, so that the program's own are sampled. */
static void on_thread_exit(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(exit_key, (char *)round + 1);
        return;
    }
    cpu_timer_stop_thread();
    heap_sampler_stop_thread();
}

static void adopt(uintptr_t stack_low, uintptr_t stack_top)
{
    stack_copy_set_bounds(stack_low, stack_top);
    if (!has_exit_key)
        return;
    pthread_setspecific(exit_key, (void *)1);
    cpu_timer_start_thread();
}

void threads_adopt_main(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    struct rlimit limit = {0};
    SYSTEM_CALL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    /* The arguments and environment take up to a quarter of the limit. */
    size_t size = limit.rlim_cur < MAIN_STACK_GAP ? limit.rlim_cur / 4 * 3 : MAIN_STACK_GAP;
    uintptr_t top = (uintptr_t)main_stack_end + sizeof(void *);
    adopt(top - size + STACK_MARGIN, top);
}

__attribute__((noinline)) static void adopt_new_thread(size_t stack_size)
{
    /* glibc puts a thread's descriptor at the top of its stack. */
    uintptr_t descriptor = pthread_self();
    uintptr_t top = (uintptr_t)__builtin_frame_address(0) + START_FRAMES_SIZE;
    adopt(descriptor - stack_size + STACK_MARGIN, top < descriptor ? top : descriptor);
}

static void *run_thread(void *data)
{
    struct launch *launch = data;
    start_function start = launch->start;
    void *argument = launch->argument;
    size_t stack_size = launch->stack_size;
    launch->in_use = false;
    adopt_new_thread(stack_size);
    return start(argument); /* a tail call: no frame of ours stays in the thread */
}

static struct launch *prepare_launch(start_function start, void *argument,
                                     const pthread_attr_t *attributes)
{
    if (!preload_start())
        return NULL;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    for (struct launch *launch = launches; launch < launches + MAX_STARTING_THREADS; launch++) {
        if (launch->in_use || atomic_exchange(&launch->in_use, true))
            continue;
        launch->start = start;
        launch->argument = argument;
        pthread_attr_getstacksize(attributes ? attributes : &defaults, &launch->stack_size);
        return launch;
    }
    connection_report(TROUBLE_NO_TIMER);
    return NULL;
}

static int finish_launch(struct launch *launch, int failure)
{
    if (failure && launch)
        launch->in_use = false;
    cpu_timer_reclaim_signal();
    return failure;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            start_function start, void *argument)
{
    struct launch *launch = prepare_launch(start, argument, attributes);
    if (!original_pthread_create)
        threads_find_originals();
    return finish_launch(launch,
                         original_pthread_create(thread, attributes, launch ? run_thread : start,
                                                 launch ? launch : argument));
}

EXPORTED int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
    /* The two kinds of start function differ only in how much of a register they return. */
    struct launch *launch = prepare_launch((start_function)(void *)start, argument, NULL);
    if (!original_thrd_create)
        threads_find_originals();
    return finish_launch(
        launch, original_thrd_create(thread, launch ? (thrd_start_t)(void *)run_thread : start,
                                     launch ? launch : argument));
}
