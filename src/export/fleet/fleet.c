#include "export/fleet/fleet.h"

#include <errno.h>
#include <inttypes.h>

#include "export/fleet/back_end.h"
#include "export/fleet/recent_samples.h"
#include "recording/reader.h"

enum {
    QUEUED_PIECES = 16,
    MAX_PIECE_BYTES = 256 << 20,
    QUEUED_EVENT_CHUNKS = 1024,
    QUEUED_EVENT_BYTES = 32 << 20,
    /* Past either, the reading of events starts afresh, so that its memory is bounded. */
    MAX_THREADS = 1 << 16,
    MAX_OPEN = 1 << 18,
};

struct fleet {
    bool is_used[BACK_ENDS];
    struct sender senders[BACK_ENDS];
    VECTOR(pthread_t) converting;
    VECTOR(pthread_t) sending;

    struct upload piece; /* the chunks of samples so far; it has no items if it grew too large */
    struct blocking_queue pieces;
    struct blocking_queue events; /* with the chunks of samples among them */
    struct recent_samples recent_samples;
    struct otlp_writer traces;
    uint64_t known_dropped_events;
    struct upload next_events; /* taken from the queue, for the next reading */
    bool events_have_ended;

    pthread_mutex_t lock;
    VECTOR(char *) notices;
};

static void add_notice(void *context, char *line)
{
    struct fleet *fleet = context;
    pthread_mutex_lock(&fleet->lock);
    if (line)
        vector_push(&fleet->notices, line);
    pthread_mutex_unlock(&fleet->lock);
}

char *fleet_take_notice(struct fleet *fleet)
{
    pthread_mutex_lock(&fleet->lock);
    char **lines = fleet->notices.items;
    char *first = fleet->notices.count ? *lines : NULL;
    if (first)
        memmove((void *)lines, (void *)(lines + 1), --fleet->notices.count * sizeof *lines);
    pthread_mutex_unlock(&fleet->lock);
    return first;
}

static bool takes_pieces(const struct fleet *fleet)
{
    return fleet->is_used[PYROSCOPE] || fleet->is_used[DATADOG];
}

static void *convert_pieces(void *context)
{
    struct fleet *fleet = context;
    for (struct upload chunks; blocking_queue_take(&fleet->pieces, &chunks);
         upload_deinit(&chunks)) {
        CLEANUP(sent_piece_deinit) struct sent_piece piece;
        struct error *error = sent_piece_init(&piece, buffer_text(&chunks.body));
        for (enum back_end to = 0; to < BACK_ENDS && !error; to++)
            if (fleet->is_used[to] && back_end_encoder(to))
                error =
                    back_end_encoder(to)(&fleet->senders[to].destination, &piece,
                                         (struct upload_sink){sender_queue, &fleet->senders[to]});
        if (error)
            add_notice(fleet, format_string("warning: a period was not sent: %s", error->message));
        error_free(error);
    }
    return NULL;
}

/* After a gap a request could lack spans unseen, so the reading ends, and open ones are counted. */
static bool take_events(void *context, struct chunk *chunk)
{
    struct fleet *fleet = context;
    const struct otlp_writer *traces = &fleet->traces;
    if (!fleet->next_events.items) {
        if (blocking_queue_is_empty(&fleet->events))
            otlp_writer_flush(&fleet->traces);
        fleet->events_have_ended = !blocking_queue_take(&fleet->events, &fleet->next_events);
        uint64_t dropped = fleet->events.dropped_before_last_take;
        bool follows_gap = dropped != fleet->known_dropped_events;
        fleet->known_dropped_events = dropped;
        if (fleet->events_have_ended || follows_gap || traces->thread_count > MAX_THREADS ||
            traces->requests.open.count + traces->loose_spans.count > MAX_OPEN)
            return false;
    }
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, buffer_text(&fleet->next_events.body), &unsaid);
    bool is_intact = recording_reader_next(&reader);
    if (is_intact && reader.chunk.kind == CHUNK_OF_SAMPLES) {
        recent_samples_add(&fleet->recent_samples, &reader.chunk.info, &fleet->next_events.body);
        recent_samples_release(&fleet->recent_samples, &fleet->traces, false);
        chunk->info.wall_start_ns = reader.chunk.info.wall_start_ns;
    } else if (is_intact) {
        *chunk = reader.chunk;
        reader.chunk = (struct chunk){0};
    }
    upload_deinit(&fleet->next_events);
    return true;
}

static void *convert_events(void *context)
{
    struct fleet *fleet = context;
    while (!fleet->events_have_ended) {
        struct trace_visitor visitor = otlp_writer_visitor(&fleet->traces);
        trace_follow((struct chunk_source){take_events, fleet}, &visitor);
        recent_samples_release(&fleet->recent_samples, &fleet->traces, fleet->events_have_ended);
        error_free(otlp_writer_finish(&fleet->traces));
    }
    return NULL;
}

static struct error *set_up(struct fleet *fleet, const struct fleet_options *options,
                            const char *program)
{
    for (enum back_end to = 0; to < BACK_ENDS; to++) {
        fleet->is_used[to] = options->urls[to];
        fleet->senders[to] = (struct sender){.notify = add_notice, fleet};
        TRY(fleet->is_used[to] ? back_end_set_up(&fleet->senders[to], to, options, program) : NULL);
    }
    struct sender *otlp = &fleet->senders[OTLP];
    fleet->traces = (struct otlp_writer){.destination = &otlp->destination, {sender_queue, otlp}};
    if (fleet->is_used[OTLP])
        otlp_settings_read(&fleet->traces.settings, &otlp->destination.warnings);
    vector_each (line, &otlp->destination.warnings.lines)
        add_notice(fleet, format_string("warning: %s", *line));
    return NULL;
}

struct error *fleet_create(const struct fleet_options *options, const char *program,
                           struct fleet **result)
{
    *result = NULL;
    if (!fleet_destination_count(options))
        return NULL;
    struct fleet *fleet = must_malloc(sizeof *fleet);
    *fleet = (struct fleet){.piece.items = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    upload_queue_init(&fleet->pieces, QUEUED_PIECES, MAX_PIECE_BYTES);
    upload_queue_init(&fleet->events, QUEUED_EVENT_CHUNKS, QUEUED_EVENT_BYTES);
    struct error *error = set_up(fleet, options, program);
    if (error)
        fleet_destroy(TAKE(fleet));
    *result = fleet;
    return error;
}

#define START_THREAD(threads, function, argument) \
    do { \
        pthread_t thread_; \
        if ((errno = pthread_create(&thread_, NULL, function, argument))) \
            return error_from_errno("cannot start a thread"); \
        vector_push(threads, thread_); \
    } while (0)

struct error *fleet_start(struct fleet *fleet)
{
    for (enum back_end to = 0; to < BACK_ENDS; to++)
        if (fleet->is_used[to])
            START_THREAD(&fleet->sending, sender_run, &fleet->senders[to]);
    if (takes_pieces(fleet))
        START_THREAD(&fleet->converting, convert_pieces, fleet);
    if (fleet->is_used[OTLP])
        START_THREAD(&fleet->converting, convert_events, fleet);
    return NULL;
}

static void add_samples(struct fleet *fleet, const struct chunk *chunk, struct text stored)
{
    struct upload *piece = &fleet->piece;
    if (piece->body.count + stored.length > MAX_PIECE_BYTES)
        upload_deinit(piece);
    if (piece->items)
        buffer_add_text(&piece->body, stored);
    if (!chunk->is_last)
        return;
    if (piece->items)
        upload_queue_add(&fleet->pieces, piece);
    else
        fleet->pieces.dropped++;
    piece->items = 1;
}

void fleet_add_chunk(struct fleet *fleet, const struct chunk *chunk, struct text stored)
{
    if (chunk->kind == CHUNK_OF_SAMPLES && takes_pieces(fleet))
        add_samples(fleet, chunk, stored);
    if (!fleet->is_used[OTLP])
        return;
    struct upload events = {.items = chunk->kind == CHUNK_OF_SAMPLES};
    vector_each (trace, &chunk->traces)
        events.items += trace->count;
    buffer_add_text(&events.body, stored);
    if (events.items)
        upload_queue_add(&fleet->events, &events);
    upload_deinit(&events);
}

static void say_dropped(struct fleet *fleet, const char *what, const struct blocking_queue *queue)
{
    if (queue->dropped)
        add_notice(fleet, format_string("warning: %s that came too fast or too large to be sent: "
                                        "%" PRIu64,
                                        what, queue->dropped));
}

void fleet_finish(struct fleet *fleet)
{
    blocking_queue_close(&fleet->pieces);
    blocking_queue_close(&fleet->events);
    vector_each (thread, &fleet->converting)
        pthread_join(*thread, NULL);
    for (enum back_end to = 0; to < BACK_ENDS; to++)
        if (fleet->is_used[to])
            sender_close(&fleet->senders[to]);
    vector_each (thread, &fleet->sending)
        pthread_join(*thread, NULL);
    for (enum back_end to = 0; to < BACK_ENDS && fleet->sending.count; to++)
        if (fleet->is_used[to])
            add_notice(fleet, sender_summary(&fleet->senders[to]));
    say_dropped(fleet, "periods", &fleet->pieces);
    say_dropped(fleet, "events", &fleet->events);
    add_notice(fleet, describe_unfinished(&fleet->traces));
}

void fleet_destroy(struct fleet *fleet)
{
    if (!fleet)
        return;
    for (enum back_end to = 0; to < BACK_ENDS; to++)
        sender_deinit(&fleet->senders[to]);
    upload_deinit(&fleet->piece);
    recent_samples_deinit(&fleet->recent_samples);
    blocking_queue_deinit(&fleet->pieces);
    blocking_queue_deinit(&fleet->events);
    vector_each (line, &fleet->notices)
        free(*line);
    vector_free(&fleet->notices);
    vector_free(&fleet->converting);
    vector_free(&fleet->sending);
    free(fleet);
}
