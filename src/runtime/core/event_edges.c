#include "runtime/core/event_edges.h"

#include "runtime/core/event_writer.h"
#include "runtime/core/sparse_array.h"

enum {
    ENDED_THREAD_BITS = 14,
    ENDED_THREAD_PROBES = 32,
    /* For keys below this, glibc's pthread_setspecific does not allocate, and so is signal-safe. */
    PLAIN_KEYS = 32,
};

/*
 * The last event of a thread that has exited, for pthread_join to refer to. glibc reuses pthread_t
 * values, so the entries of threads that are never joined get reused too.
 */
struct ended_thread {
    _Atomic pthread_t thread;
    _Atomic uint64_t end;
};

static SPARSE_ARRAY(struct ended_thread, 1 << ENDED_THREAD_BITS) ended_threads;
static atomic_bool is_on;
static pthread_key_t exit_key;
static bool has_exit_key;
static bool began_late; /* so no thread is seen to be created or joined */
static THREAD_LOCAL uint64_t starts_after;
static THREAD_LOCAL bool has_known_origin;
static THREAD_LOCAL uint64_t last_fork;

static uint64_t write_edge(enum event_kind kind, uint64_t reference)
{
    return event_write(&(struct event){.kind = kind, .operands[OPERAND_REFERENCE] = reference});
}

/* Finds an entry in `thread`'s probe sequence that belongs to `holder` (0: free), and claims it. */
static struct ended_thread *find_entry(pthread_t thread, pthread_t holder)
{
    size_t first = ((uintptr_t)thread * 0x9e3779b97f4a7c15U) >> (64 - ENDED_THREAD_BITS);
    for (size_t i = first; i < first + ENDED_THREAD_PROBES; i++) {
        size_t index = i % (1 << ENDED_THREAD_BITS);
        struct ended_thread *entry = holder ? sparse_array_find(&ended_threads, index)
                                            : sparse_array_get(&ended_threads, index);
        if (entry && entry->thread == holder &&
            atomic_compare_exchange_strong(&entry->thread, &(pthread_t){holder}, thread))
            return entry;
    }
    return NULL;
}

/* Re-arms itself until a late round of TLS destructors, so that the program's can write events. */
static void on_thread_exit(void *round)
{
    if ((uintptr_t)round < THREAD_END_ROUND) {
        pthread_setspecific(exit_key, (char *)round + 1);
        return;
    }
    if (!event_ring_stream())
        return;
    uint64_t end = write_edge(EVENT_THREAD_END, 0);
    event_ring_close();
    if (began_late)
        return;
    starts_after = end;
    struct ended_thread *entry = find_entry(pthread_self(), pthread_self());
    if (entry || (entry = find_entry(pthread_self(), 0)))
        entry->end = end;
    else
        connection_report(TROUBLE_THREAD_UNORDERED);
}

static void watch_for_exit(void)
{
    if (has_exit_key && !pthread_getspecific(exit_key))
        pthread_setspecific(exit_key, (void *)1);
}

void event_stream_opened(void)
{
    if (exit_key < PLAIN_KEYS)
        watch_for_exit();
    if (starts_after)
        write_edge(EVENT_THREAD_START, starts_after);
    else if (!has_known_origin && !began_late && event_ring.tid != event_ring.owner >> 32)
        connection_report(TROUBLE_THREAD_UNORDERED);
    has_known_origin = true;
}

uint64_t event_edges_before_create(void)
{
    return is_on ? write_edge(EVENT_THREAD_CREATE, 0) : 0;
}

/* A thread claims no ring until it has something to write. */
void event_edges_in_new_thread(uint64_t creation)
{
    starts_after = creation;
    has_known_origin = true;
    watch_for_exit();
}

void event_edges_after_join(pthread_t thread)
{
    struct ended_thread *entry = find_entry(thread, thread);
    if (!entry)
        return;
    uint64_t end = atomic_exchange(&entry->end, 0);
    entry->thread = (pthread_t)0;
    if (end)
        write_edge(EVENT_THREAD_JOIN, end);
}

static void before_fork(void)
{
    last_fork = write_edge(EVENT_FORK, 0);
}

static void in_child(void)
{
    event_ring = (struct thread_ring){0};
    starts_after = last_fork;
}

bool event_edges_start(void)
{
    const struct session *session = connection_session();
    if (!session || !session->events.settings.ring_size)
        return false;
    if (is_on)
        return true;
    event_settings = session->events.settings;
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    pthread_atfork(before_fork, NULL, in_child);
    is_on = true;
    return true;
}

void event_edges_start_late(void)
{
    const struct session *session = connection_session();
    event_settings = session ? session->events.settings : (struct event_settings){0};
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, on_thread_exit) == 0;
    began_late = true;
}

/* A library that was not recorded from its start can be unloaded, and the key must not outlive it.
 */
__attribute__((destructor)) static void forget_exit_key(void)
{
    if (began_late && has_exit_key)
        pthread_key_delete(exit_key);
    has_exit_key &= !began_late;
}

bool event_edges_are_on(void)
{
    return is_on;
}
