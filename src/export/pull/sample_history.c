#include "export/pull/sample_history.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "profile/merge.h"
#include "recording/waits.h"

/* A sample reaches a chunk at most this long after it was taken. */
#define DRAIN_LAG_NS (50 * MILLISECOND)
#define NOT_WAITING INT64_MAX

enum {
    MAX_HELD_BYTES = 256 << 20,
    MAX_SUMMED_FRAMES = 16 << 20,
};

struct held_samples {
    int64_t begin_ns;
    struct buffer chunks;
};

/* The profiles that count from the start of the recording. */
static const struct summed_profile {
    const char *name;
    const char *source; /* the recorded profile that it is made from */
    const char *subject;
} summed_profiles[] = {
    {.name = HEAP_PROFILE, .source = HEAP_PROFILE, .subject = "Allocations"},
    {.name = BLOCK_PROFILE, .source = WAIT_STREAM_NAME, .subject = "Waits"},
};

struct sample_history {
    int64_t start_ns;
    pthread_t summing_thread;
    bool is_started;
    /* Taken before `lock`. While it is held, no piece moves into the sum. */
    pthread_mutex_t sum_lock;
    struct merger earlier[COUNT_OF(summed_profiles)];

    pthread_mutex_t lock;
    pthread_cond_t changed;
    VECTOR(struct held_samples) pieces;
    size_t held_bytes;
    bool is_within_piece;
    struct profile_names recorded;
    bool has_ended;
    int64_t end_ns;
    int64_t wanted_from_ns[MAX_WAITING_PULLS];
};

static bool keep_allocations(void *context, struct profile *profile, struct sample *sample)
{
    (void)context;
    int64_t *values = sample_values(profile, sample);
    values[2] = values[3] = 0;
    return values[0] || values[1];
}

/* Like a counter's, a restart of the sum shows as a fall. A comment says why. */
static void add_to_earlier(struct merger *earlier, const struct summed_profile *kind,
                           struct text chunks)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    AUTO_PROFILE struct profile piece;
    struct error *error = service_profile_read(&piece, chunks, kind->name, (struct time_window){0});
    if (error) {
        AUTO_FREE char *comment =
            format_string("%s leave out a piece that is too large", kind->subject);
        if (earlier->added)
            profile_add_comment(&earlier->sum, text_of(comment));
        error_free(error);
        return;
    }
    if (strcmp(kind->name, HEAP_PROFILE) == 0)
        profile_keep_samples(&piece, keep_allocations, NULL);
    if (earlier->sum.frames.count > MAX_SUMMED_FRAMES) {
        merger_deinit(earlier);
        *earlier = (struct merger){0};
        AUTO_FREE char *comment = format_string("%s count from this profile's time: there were "
                                                "too many stacks to keep those before it",
                                                kind->subject);
        profile_add_comment(&piece, text_of(comment));
    }
    error_free(merger_add(earlier, &piece, &unsaid));
}

/* The last piece has the memory that is in use, so it stays. */
static bool can_sum_first(const struct sample_history *history)
{
    if (history->pieces.count < 2)
        return false;
    for (size_t i = 0; i < MAX_WAITING_PULLS; i++)
        if (history->wanted_from_ns[i] <= history->pieces.items[1].begin_ns)
            return history->held_bytes > MAX_HELD_BYTES;
    return true;
}

static void *keep_summing(void *context)
{
    struct sample_history *history = context;
    for (bool has_ended = false; !has_ended;) {
        pthread_mutex_lock(&history->lock);
        while (!(has_ended = history->has_ended) && !can_sum_first(history))
            pthread_cond_wait(&history->changed, &history->lock);
        pthread_mutex_unlock(&history->lock);

        AUTO_BUFFER struct buffer first = {0};
        pthread_mutex_lock(&history->sum_lock);
        pthread_mutex_lock(&history->lock);
        struct profile_names recorded = history->recorded;
        if (!has_ended) {
            struct held_samples *pieces = history->pieces.items;
            first = pieces->chunks;
            history->held_bytes -= first.count;
            memmove(pieces, pieces + 1, --history->pieces.count * sizeof *pieces);
        }
        pthread_mutex_unlock(&history->lock);
        for (size_t i = 0; first.count && i < COUNT_OF(summed_profiles); i++)
            if (profile_names_has(&recorded, summed_profiles[i].source))
                add_to_earlier(&history->earlier[i], &summed_profiles[i], buffer_text(&first));
        pthread_mutex_unlock(&history->sum_lock);
    }
    return NULL;
}

struct sample_history *sample_history_create(void)
{
    struct sample_history *history = must_malloc(sizeof *history);
    *history = (struct sample_history){.sum_lock = PTHREAD_MUTEX_INITIALIZER,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < MAX_WAITING_PULLS; i++)
        history->wanted_from_ns[i] = NOT_WAITING;
    return history;
}

struct error *sample_history_start(struct sample_history *history, int64_t start_ns)
{
    history->start_ns = start_ns;
    errno = pthread_create(&history->summing_thread, NULL, keep_summing, history);
    history->is_started = !errno;
    return errno ? error_from_errno("cannot start a thread") : NULL;
}

void sample_history_add(struct sample_history *history, const struct chunk *chunk,
                        struct text stored)
{
    if (!chunk->sampled.count && !chunk->heap.period)
        return;
    pthread_mutex_lock(&history->lock);
    if (!history->is_within_piece)
        vector_push(&history->pieces, {chunk->info.begin_ns});
    buffer_add_text(&vector_last(&history->pieces).chunks, stored);
    history->held_bytes += stored.length;
    history->is_within_piece = !chunk->is_last;
    profile_names_add_chunk(&history->recorded, chunk);
    history->end_ns = chunk->info.end_ns;
    pthread_cond_broadcast(&history->changed);
    pthread_mutex_unlock(&history->lock);
}

bool sample_history_has(struct sample_history *history, const char *name)
{
    pthread_mutex_lock(&history->lock);
    bool has = profile_names_has(&history->recorded, name);
    pthread_mutex_unlock(&history->lock);
    return has;
}

/* Returns with a slot taken, which keeps the window's pieces; or NULL if none is free. */
static int64_t *await_window(struct sample_history *history, struct time_window window)
{
    int64_t *slot = NULL;
    pthread_mutex_lock(&history->lock);
    for (size_t i = 0; i < MAX_WAITING_PULLS; i++)
        if (history->wanted_from_ns[i] == NOT_WAITING)
            slot = &history->wanted_from_ns[i];
    if (slot)
        *slot = window.from_ns;
    while (slot && !history->has_ended && history->end_ns < window.to_ns + DRAIN_LAG_NS)
        pthread_cond_wait(&history->changed, &history->lock);
    pthread_mutex_unlock(&history->lock);
    return slot;
}

/* Frees the slot. False if the time that it asked for is no longer held. */
static bool copy_pieces(struct sample_history *history, int64_t *slot, struct buffer *chunks)
{
    pthread_mutex_lock(&history->lock);
    bool is_whole = history->pieces.count && history->pieces.items->begin_ns <= *slot;
    vector_each (piece, &history->pieces)
        buffer_add_text(chunks, buffer_text(&piece->chunks));
    *slot = NOT_WAITING;
    pthread_cond_broadcast(&history->changed);
    pthread_mutex_unlock(&history->lock);
    return is_whole;
}

static struct error *add_earlier(struct profile *profile, const struct profile *earlier)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    AUTO_MERGER struct merger sum = {0};
    AUTO_PROFILE struct profile copy;
    profile_init_copy(&copy, earlier);
    TRY(merger_add(&sum, profile, &unsaid));
    TRY(merger_add(&sum, &copy, &unsaid));
    return merger_finish(&sum, profile);
}

struct error *sample_history_pull(struct sample_history *history, const char *name,
                                  int64_t duration_ns, struct profile *profile)
{
    int64_t now_ns = monotonic_ns() - history->start_ns;
    struct time_window window = {now_ns, now_ns + duration_ns};
    int64_t *slot = await_window(history, window);
    if (!slot)
        return error_new("%d profiles are being waited for already", MAX_WAITING_PULLS);

    AUTO_BUFFER struct buffer chunks = {0};
    pthread_mutex_lock(&history->sum_lock);
    bool is_whole = copy_pieces(history, slot, &chunks);
    if (!duration_ns)
        window = (struct time_window){0, monotonic_ns() - history->start_ns};
    struct error *error =
        is_whole || !duration_ns
            ? service_profile_read(profile, buffer_text(&chunks), name, window)
            : error_new("that time's samples did not fit in memory; ask for less");
    for (size_t i = 0; !error && !duration_ns && i < COUNT_OF(summed_profiles); i++)
        if (history->earlier[i].added && strcmp(name, summed_profiles[i].name) == 0)
            error = add_earlier(profile, &history->earlier[i].sum);
    pthread_mutex_unlock(&history->sum_lock);
    return error;
}

void sample_history_end(struct sample_history *history)
{
    pthread_mutex_lock(&history->lock);
    history->has_ended = true;
    pthread_cond_broadcast(&history->changed);
    pthread_mutex_unlock(&history->lock);
}

void sample_history_destroy(struct sample_history *history)
{
    sample_history_end(history);
    if (history->is_started)
        pthread_join(history->summing_thread, NULL);
    vector_each (piece, &history->pieces)
        buffer_deinit(&piece->chunks);
    vector_free(&history->pieces);
    for (size_t i = 0; i < COUNT_OF(summed_profiles); i++)
        merger_deinit(&history->earlier[i]);
    free(history);
}
