#include "runtime/core/thread_hooks.h"

#include <dlfcn.h>

#include "runtime/core/event_edges.h"
#include "runtime/core/sparse_array.h"

#ifdef PRELOADED
#define WRAPPER EXPORTED
#else
#define WRAPPER
#endif

enum {
    MAX_STARTING_THREADS = 4096
};

typedef void *(*start_function)(void *);

/* Carries a start function to its new thread, without a malloc that the program did not make. */
struct thread_start {
    atomic_bool in_use;
    start_function start;
    void *argument;
    size_t stack_size;
    uint64_t creation;
};

static SPARSE_ARRAY(struct thread_start, MAX_STARTING_THREADS) thread_starts;

#define DECLARE_ORIGINAL(name) static __typeof__(name) *original_##name;
EACH_THREAD_FUNCTION(DECLARE_ORIGINAL)

#define ORIGINAL(name) (original_##name ?: (thread_hooks_find_originals(), original_##name))

void thread_hooks_find_originals(void)
{
#define FIND_ORIGINAL(name) original_##name = dlsym(ORIGINALS, #name);
    EACH_THREAD_FUNCTION(FIND_ORIGINAL)
}

static void *run_thread(void *data)
{
    struct thread_start *starting = data;
    start_function start = starting->start;
    void *argument = starting->argument;
    size_t stack_size = starting->stack_size;
    event_edges_in_new_thread(starting->creation);
    starting->in_use = false;
    threads_in_new_thread(stack_size);
    return start(argument); /* a tail call: no frame of ours stays in the thread */
}

static struct thread_start *prepare_start(start_function start, void *argument,
                                          const pthread_attr_t *attributes)
{
    if (!threads_before_create())
        return NULL;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    for (size_t index = 0; index < MAX_STARTING_THREADS; index++) {
        struct thread_start *starting = sparse_array_get(&thread_starts, index);
        if (!starting)
            break;
        if (starting->in_use || atomic_exchange(&starting->in_use, true))
            continue;
        starting->start = start;
        starting->argument = argument;
        pthread_attr_getstacksize(attributes ? attributes : &defaults, &starting->stack_size);
        starting->creation = event_edges_before_create();
        return starting;
    }
    threads_miss_one();
    return NULL;
}

static int finish_start(struct thread_start *starting, int failure)
{
    if (failure && starting)
        starting->in_use = false;
    threads_after_create();
    return failure;
}

WRAPPER int THREAD_HOOK(pthread_create)(pthread_t *thread, const pthread_attr_t *attributes,
                                        start_function start, void *argument)
{
    struct thread_start *starting = prepare_start(start, argument, attributes);
    return finish_start(starting,
                        ORIGINAL(pthread_create)(thread, attributes, starting ? run_thread : start,
                                                 starting ? starting : argument));
}

WRAPPER int THREAD_HOOK(thrd_create)(thrd_t *thread, thrd_start_t start, void *argument)
{
    /* The two kinds of start function differ only in how much of a register they return. */
    struct thread_start *starting = prepare_start((start_function)(void *)start, argument, NULL);
    return finish_start(
        starting, ORIGINAL(thrd_create)(thread, starting ? (thrd_start_t)(void *)run_thread : start,
                                        starting ? starting : argument));
}

static int finish_join(pthread_t thread, int failure)
{
    if (!failure)
        event_edges_after_join(thread);
    return failure;
}

/* Without events it is a tail call, and no frame of ours shows in a stack. */
#define JOIN(name, thread, ...) \
    (event_edges_are_on() ? finish_join(thread, ORIGINAL(name)(thread, __VA_ARGS__)) \
                          : ORIGINAL(name)(thread, __VA_ARGS__))

WRAPPER int THREAD_HOOK(pthread_join)(pthread_t thread, void **result)
{
    return JOIN(pthread_join, thread, result);
}

WRAPPER int THREAD_HOOK(pthread_tryjoin_np)(pthread_t thread, void **result)
{
    return JOIN(pthread_tryjoin_np, thread, result);
}

WRAPPER int THREAD_HOOK(pthread_timedjoin_np)(pthread_t thread, void **result,
                                              const struct timespec *deadline)
{
    return JOIN(pthread_timedjoin_np, thread, result, deadline);
}

#ifndef PORTABLE
WRAPPER int THREAD_HOOK(pthread_clockjoin_np)(pthread_t thread, void **result, clockid_t clock,
                                              const struct timespec *deadline)
{
    return JOIN(pthread_clockjoin_np, thread, result, clock, deadline);
}
#endif

WRAPPER int THREAD_HOOK(thrd_join)(thrd_t thread, int *result)
{
    return JOIN(thrd_join, thread, result);
}
