/* Keeps a JVM's history up to date, on a thread of its own, as the JVM may be slow to answer. */
#pragma once

#include <pthread.h>

#include "capture/jit/code_history.h"
#include "capture/jit/jvm.h"

/* Set the first three, and zero the rest. */
struct jvm_follower {
    struct jvm jvm;
    struct code_history *history;
    pthread_mutex_t *lock; /* of the history, and of all below */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread;
    bool is_stopping;
    bool is_wanted;
    int64_t began_ns;
    int64_t asked_ns;
    int64_t cost_ns;
    int64_t last_answer_took_ns;
    int64_t answered_ns; /* 0 until it has given a map */
    struct error *error;
};

void jvm_follower_start(struct jvm_follower *follower);
/* With the lock held. Waits for a new map, unless the JVM has spent too much time on the last. */
void jvm_follower_refresh(struct jvm_follower *follower);
/* Without the lock. */
void jvm_follower_stop(struct jvm_follower *follower);
