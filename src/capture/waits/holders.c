#include "capture/waits/holders.h"

enum {
    /* A holder is read again when the wait has grown by one part in this many. */
    AGE_SHARE = 16,
};

#define LONGEST_UNREAD_NS (50 * MILLISECOND)

static bool waits_for_holder(const struct followed_thread *thread)
{
    return thread && thread->wait.site && thread->wait.site->cause.may_have_holder;
}

/* The poller judges a sighting when it next polls the thread. */
static void submit(struct switch_follower *follower, const struct followed_thread *thread)
{
    if (thread->sighting.site && thread->state != THREAD_POLLED)
        vector_push(&follower->sighted, (uint32_t)thread_id(thread));
}

static void read_holder(struct watch *watch, struct followed_thread *thread,
                        struct sighting *sighting)
{
    site_reader_read_holder(&watch->reader, &thread->process->readable, &thread->readable,
                            thread->wait.site, sighting);
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

void holders_look(struct watch *watch, struct switch_follower *follower)
{
    u32_vector *waiters = &watch->log.lock_waiters;
    int64_t now_ns = monotonic_ns();
    size_t kept = 0;
    vector_sort(waiters, compare_ids);
    vector_each (tid, waiters) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        if (!waits_for_holder(thread) || (kept && waiters->items[kept - 1] == *tid))
            continue;
        waiters->items[kept++] = *tid;
        struct open_wait *wait = &thread->wait;
        if (thread->sighting.site || watch->for_holders.left_ns <= 0 ||
            wait->site->cause.is_deadlocked ||
            now_ns - wait->holder_read_ns <
                LESSER((now_ns - wait->begin_ns) / AGE_SHARE, LONGEST_UNREAD_NS))
            continue;
        read_holder(watch, thread, &thread->sighting);
        submit(follower, thread);
        wait->holder_read_ns = now_ns = time_budget_charge(&watch->for_holders, now_ns);
    }
    waiters->count = kept;
}

/* NULL unless the thread waits for good, for a lock that a followed thread holds. */
static struct followed_thread *holder_for(const struct watch *watch,
                                          const struct followed_thread *thread)
{
    if (!waits_for_holder(thread))
        return NULL;
    const struct wait_cause *cause = &thread->wait.site->cause;
    return cause->futex.has_timeout || cause->is_deadlocked || thread->sighting.site
               ? NULL
               : followed_find(&watch->followed, cause->holder);
}

/* The holders were read at different times. None of them can have changed if no thread has run. */
static bool is_stuck(struct watch *watch, struct followed_thread *first)
{
    struct followed_thread *thread = first;
    do {
        struct sighting change;
        read_holder(watch, thread, &change);
        bool has_changed = change.site;
        wait_site_destroy(change.site);
        if (has_changed)
            return false;
    } while ((thread = holder_for(watch, thread)) != first);
    do {
        struct schedstat counts;
        if (thread_probe_state(&thread->readable.probe) != 'S' ||
            !thread_probe_schedstat(&thread->readable.probe, &counts) ||
            counts.runs != thread->wait.counts.runs)
            return false;
    } while ((thread = holder_for(watch, thread)) != first);
    return true;
}

static char *mark_cycle(struct watch *watch, struct switch_follower *follower,
                        struct followed_thread *thread)
{
    struct buffer names = {0};
    int64_t now_ns = monotonic_ns();
    for (struct followed_thread *next; (next = holder_for(watch, thread)); thread = next) {
        buffer_printf(&names, "%s%s (%d)", names.count ? ", " : "", thread->name,
                      thread_id(thread));
        thread->sighting = (struct sighting){.site = wait_site_copy(thread->wait.site),
                                             .begin_ns = now_ns,
                                             .end_ns = now_ns,
                                             .counts = thread->wait.counts};
        thread->sighting.site->cause.is_deadlocked = true;
        submit(follower, thread);
    }
    return buffer_release(&names);
}

char *holders_find_deadlock(struct watch *watch, struct switch_follower *follower)
{
    CLEANUP(map_deinit) struct map walks = {0}; /* a tid to the walk that first came to it */
    vector_each (tid, &watch->log.lock_waiters) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        for (; thread && !map_find(&walks, (uint32_t)thread_id(thread));
             thread = holder_for(watch, thread))
            map_insert(&walks, (uint32_t)thread_id(thread))->pointer = tid;
        if (thread && map_pointer(&walks, (uint32_t)thread_id(thread)) == tid &&
            holder_for(watch, thread) && is_stuck(watch, thread))
            return mark_cycle(watch, follower, thread);
    }
    return NULL;
}
