#include "capture/jit/jvm_follower.h"

#include <signal.h>

#include "base/clock.h"
#include "base/scheduling.h"
#include "capture/jit/perf_map.h"

/*
 * A map is asked for when a chunk is named. But a JVM that has ended cannot be asked, and a young
 * one is compiling all the time, so at first it is also asked unprompted.
 */
#define YOUTH_NS (10 * SECOND)
#define YOUNG_INTERVAL_NS (100 * MILLISECOND)
/* It runs Java for some tens of milliseconds before it can answer. */
#define STARTUP_NS SECOND
#define STARTUP_INTERVAL_NS (10 * MILLISECOND)
/* Below this, the time is mostly that of waiting for a processor. */
#define NOTABLE_COST_NS (200 * MILLISECOND)

/* The JVM spends at most one part in so many of its time on maps. */
enum {
    UNPROMPTED_SHARE = 30,
    PROMPTED_SHARE = 10,
};

static void ask(struct jvm_follower *follower)
{
    AUTO_BUFFER struct buffer map = {0};
    follower->asked_ns = monotonic_ns();
    pthread_mutex_unlock(follower->lock);
    struct error *error = jvm_ask_for_map(&follower->jvm, &map);
    pthread_mutex_lock(follower->lock);
    int64_t now_ns = monotonic_ns();
    /* One slow answer is more likely a collection or a busy machine than the map's own cost. */
    follower->cost_ns = LESSER(now_ns - follower->asked_ns, follower->last_answer_took_ns);
    follower->last_answer_took_ns = now_ns - follower->asked_ns;
    follower->error = error;
    if (map.count && !error) {
        perf_map_read_snapshot(follower->history, buffer_text(&map),
                               (struct time_bracket){follower->answered_ns, now_ns});
        follower->answered_ns = now_ns;
    }
}

static bool is_starting(const struct jvm_follower *follower)
{
    return !follower->answered_ns && !follower->error &&
           monotonic_ns() < follower->began_ns + STARTUP_NS && kill(follower->jvm.pid, 0) == 0;
}

static void *run(void *context)
{
    struct jvm_follower *follower = context;
    int64_t grown_ns = follower->began_ns + YOUTH_NS;
    pthread_mutex_lock(follower->lock);
    while (!follower->is_stopping) {
        bool must_retry = is_starting(follower);
        int64_t due_ns =
            follower->asked_ns +
            (must_retry ? STARTUP_INTERVAL_NS
                        : GREATER(YOUNG_INTERVAL_NS, UNPROMPTED_SHARE * follower->cost_ns));
        struct timespec due = ns_timespec(due_ns);
        bool is_young = due_ns < grown_ns && !follower->error;
        if ((follower->is_wanted && !must_retry) || (is_young && monotonic_ns() >= due_ns)) {
            bool was_wanted = follower->is_wanted;
            ask(follower);
            follower->is_wanted &= (!was_wanted || is_starting(follower)) && !follower->error;
            pthread_cond_broadcast(&follower->changed);
        } else if (is_young) {
            pthread_cond_timedwait(&follower->changed, follower->lock, &due);
        } else {
            pthread_cond_wait(&follower->changed, follower->lock);
        }
    }
    pthread_mutex_unlock(follower->lock);
    return NULL;
}

void jvm_follower_start(struct jvm_follower *follower)
{
    follower->began_ns = monotonic_ns();
    monotonic_condition_init(&follower->changed);
    follower->has_thread = pthread_create(&follower->thread, NULL, run, follower) == 0;
}

void jvm_follower_refresh(struct jvm_follower *follower)
{
    if (!follower->has_thread || follower->error ||
        (follower->answered_ns && follower->cost_ns > NOTABLE_COST_NS &&
         monotonic_ns() - follower->asked_ns < PROMPTED_SHARE * follower->cost_ns))
        return;
    follower->is_wanted = true;
    pthread_cond_broadcast(&follower->changed);
    while (follower->is_wanted)
        pthread_cond_wait(&follower->changed, follower->lock);
}

void jvm_follower_stop(struct jvm_follower *follower)
{
    if (!follower->has_thread)
        return;
    pthread_mutex_lock(follower->lock);
    follower->is_stopping = true;
    pthread_cond_broadcast(&follower->changed);
    pthread_mutex_unlock(follower->lock);
    pthread_join(follower->thread, NULL);
    error_free(follower->error);
}
