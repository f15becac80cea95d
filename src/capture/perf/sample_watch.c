#include "capture/perf/sample_watch.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scheduling.h"
#include "capture/perf/perf_rings.h"
#include "capture/perf/perf_sample.h"

/* For a reader that is at work on a sample when the drain thread comes to it. */
#define PATIENCE_NS (500 * MICROSECOND)

enum {
    READER_STACK_SIZE = 256 << 10,
    MOST_WAITING = 4096,
};

struct timed_reading {
    int64_t time_ns;
    struct python_reading reading;
};

struct sample_reader {
    struct perf_ring ring;
    struct interpreters *interpreters;
    pthread_t thread;
    _Atomic pid_t tid;
    atomic_bool is_stopping;
    _Atomic int64_t done_ns; /* the time of the last sample that it has dealt with */
    pthread_mutex_t lock;
    VECTOR(struct timed_reading) waiting;
};

static void read_sample(struct sample_reader *reader, struct cursor record)
{
    struct perf_sample sample;
    struct timed_reading timed = {0};
    struct perf_layout layout = perf_recorders_layout();
    perf_sample_read(&layout, cursor_from(record, sizeof(struct perf_event_header)), &sample);
    timed.time_ns = sample.time_ns;
    bool is_read = sample.has_snapshot &&
                   interpreters_read_after(reader->interpreters, sample.pid, sample.tid,
                                           &sample.snapshot, sample.time_ns, &timed.reading);
    pthread_mutex_lock(&reader->lock);
    if (is_read && reader->waiting.count < MOST_WAITING)
        vector_push(&reader->waiting, timed);
    else
        python_reading_deinit(&timed.reading);
    pthread_mutex_unlock(&reader->lock);
    reader->done_ns = sample.time_ns;
}

static void *run(void *context)
{
    struct sample_reader *reader = context;
    sigset_t wakeup;
    sigemptyset(&wakeup);
    sigaddset(&wakeup, PERF_WAKEUP_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &wakeup, NULL);
    size_t processors = (size_t)reader->ring.processor + 1;
    cpu_set_t *own = CPU_ALLOC(processors);
    if (own) {
        CPU_ZERO_S(CPU_ALLOC_SIZE(processors), own);
        CPU_SET_S(processors - 1, CPU_ALLOC_SIZE(processors), own);
        sched_setaffinity(0, CPU_ALLOC_SIZE(processors), own);
        CPU_FREE(own);
    }
    ask_for_prompt_wakeups();
    reader->tid = gettid();
    AUTO_BUFFER struct buffer unwrapped = {0};
    for (uint64_t position = 0; !reader->is_stopping; sigwaitinfo(&wakeup, NULL)) {
        struct cursor record = perf_ring_peek_newest_sample(&reader->ring, &position, &unwrapped);
        if (cursor_left(&record))
            read_sample(reader, record);
    }
    return NULL;
}

static void start_readers(struct sample_watch *watch, const struct perf_events *events,
                          struct interpreters *interpreters)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, READER_STACK_SIZE);
    vector_each (ring, &events->rings) {
        struct sample_reader *reader = must_malloc(sizeof *reader);
        *reader = (struct sample_reader){
            .ring = *ring, .interpreters = interpreters, .lock = PTHREAD_MUTEX_INITIALIZER};
        while (watch->readers.count <= (size_t)ring->processor)
            vector_push(&watch->readers, NULL);
        if (pthread_create(&reader->thread, &attributes, run, reader) == 0)
            watch->readers.items[ring->processor] = reader;
        else
            free(reader);
    }
    pthread_attr_destroy(&attributes);
}

static struct sample_reader *reader_for(const struct sample_watch *watch, uint32_t processor)
{
    return processor < watch->readers.count ? watch->readers.items[processor] : NULL;
}

static pid_t tid_of_reader(const void *watch, uint32_t processor)
{
    const struct sample_reader *reader = reader_for(watch, processor);
    return reader ? reader->tid : 0;
}

void sample_watch_keep_up(struct sample_watch *watch, struct perf_events *events,
                          struct interpreters *interpreters)
{
    bool is_wanted = watch->is_woken = interpreters->by_pid.count;
    if (is_wanted && !watch->readers.count)
        start_readers(watch, events, interpreters);
    if (watch->readers.count)
        perf_events_wake_at_samples(events, is_wanted ? tid_of_reader : NULL, watch);
}

bool sample_watch_take(struct sample_watch *watch, uint32_t processor, int64_t time_ns,
                       struct python_reading *reading)
{
    struct sample_reader *reader = reader_for(watch, processor);
    if (!reader)
        return false;
    /* The reader may be waiting for this very processor, and would not get it from a yield. */
    while (reader->done_ns < time_ns && monotonic_ns() < time_ns + PATIENCE_NS)
        nanosleep(&(struct timespec){.tv_nsec = PATIENCE_NS / 10}, NULL);
    pthread_mutex_lock(&reader->lock);
    size_t passed = vector_upper_bound(&reader->waiting, time_ns, time_ns);
    bool is_found = passed && reader->waiting.items[passed - 1].time_ns == time_ns;
    if (is_found)
        *reading = reader->waiting.items[passed - 1].reading;
    for (size_t i = 0; i < passed - is_found; i++)
        python_reading_deinit(&reader->waiting.items[i].reading);
    reader->waiting.count -= passed;
    if (passed)
        memmove(reader->waiting.items, reader->waiting.items + passed,
                reader->waiting.count * sizeof *reader->waiting.items);
    pthread_mutex_unlock(&reader->lock);
    return is_found;
}

void sample_watch_deinit(struct sample_watch *watch)
{
    vector_each (entry, &watch->readers) {
        AUTO_FREE struct sample_reader *reader = *entry;
        if (!reader)
            continue;
        reader->is_stopping = true;
        pthread_kill(reader->thread, PERF_WAKEUP_SIGNAL);
        pthread_join(reader->thread, NULL);
        vector_each (timed, &reader->waiting)
            python_reading_deinit(&timed->reading);
        vector_free(&reader->waiting);
    }
    vector_free(&watch->readers);
    watch->is_woken = false;
}
