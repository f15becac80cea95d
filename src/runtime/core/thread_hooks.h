/* Wrappers of the functions that create and join threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <threads.h>

/* A program must not find a wrapper of what its libc lacks, as glibc before 2.31 and musl do. */
#ifdef PORTABLE
#define IF_RECENT_GLIBC(apply, name)
#else
#define IF_RECENT_GLIBC(apply, name) apply(name)
#endif

#define EACH_THREAD_FUNCTION(apply) \
    apply(pthread_create) apply(pthread_join) apply(pthread_tryjoin_np) \
        apply(pthread_timedjoin_np) IF_RECENT_GLIBC(apply, pthread_clockjoin_np) \
            apply(thrd_create) apply(thrd_join)

/*
 * The preloaded library interposes the real names. libdwell exports none of them, and patches GOT
 * entries to point at its wrappers only when it is being recorded.
 */
#ifdef PRELOADED
#define THREAD_HOOK(name) name
#define ORIGINALS RTLD_NEXT
#else
#define ORIGINALS RTLD_DEFAULT
#define THREAD_HOOK(name) recorded_##name
#define DECLARE_THREAD_HOOK(name) __typeof__(name) THREAD_HOOK(name);
EACH_THREAD_FUNCTION(DECLARE_THREAD_HOOK)
#endif

void thread_hooks_find_originals(void);

/* libdwell (api/attach.c) and the preloaded library (preload/threads.c) each define these. */

/* False if the new thread need not be followed. */
bool threads_before_create(void);
void threads_after_create(void);
/* A thread goes unseen, because too many are starting at once. */
void threads_miss_one(void);
void threads_in_new_thread(size_t stack_size);
