/* The events that order one thread's stream against another's: creation, join and fork. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    /*
     * The round of TLS destructors in which a thread's events end. The last round is too late:
     * ThreadSanitizer has dropped the thread's state by then.
     */
    THREAD_END_ROUND = PTHREAD_DESTRUCTOR_ITERATIONS - 1
};

/* Turns events on in a process that is connected. False if the recorder wants none. */
bool event_edges_start(void);
bool event_edges_are_on(void);

/* Returns what the new thread must pass to event_edges_in_new_thread. */
uint64_t event_edges_before_create(void);
void event_edges_in_new_thread(uint64_t creation);
void event_edges_after_join(pthread_t thread);
/* For a recorder that attaches. It only has rings closed as their threads exit. Signal-safe. */
void event_edges_start_late(void);
