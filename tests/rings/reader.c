/* The recorder's side of the test: the real readers, which check what they are given. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/events/event_ring_reader.h"
#include "capture/session/ring_reader.h"
#include "rings.h"

enum {
    RING_SIZE = 256 << 10
};

char *shared_file;
_Atomic int early_reads;
static struct ring_reader reader;

/* The build renames the pool's mmap and munmap to these. */
void *map_in_place(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    struct stat status;
    (void)size;
    if (!shared_file && fstat(file, &status) == 0)
        shared_file = mmap(address, (size_t)status.st_size, protection, flags, file, 0);
    return shared_file + offset;
}

int leave_mapped(void *address, size_t size)
{
    (void)address, (void)size;
    return 0;
}

struct followed_ring {
    struct event_ring_state *ring;
    int events;
};

/* True once the ring is finished. */
static bool read_ring(struct followed_ring *followed)
{
    struct event_stream *stream = &followed->ring->stream;
    bool is_sound = event_ring_find_end(followed->ring, &reader.pool, RING_SIZE);
    assert(is_sound);
    for (; stream->position < stream->end; stream->position++) {
        uint64_t word = event_stream_word_at(stream, stream->position);
        if (word == stream->position)
            break;
        if (!word_has_kind(word, EVENT_SCOPE_BEGIN))
            continue;
        assert(reader.pool.sites[word_argument(word)] == site_letter(followed->events));
        if (followed->events++ == EVENTS_FOR_SITE)
            atomic_fetch_add_explicit(&early_reads, 1, memory_order_relaxed);
    }
    /* A ring that is emptied as fast as it is filled would never grow. */
    if (stream->growths)
        event_ring_release(followed->ring, &reader.pool);
    return followed->ring->has_ended;
}

static int read_events(void)
{
    struct followed_ring rings[WRITERS] = {0};
    int count = 0, events = 0;
    for (int finished = 0; finished < WRITERS; usleep(200)) {
        for (uint32_t at = 0; shared_pool_hold_next(&reader.pool, EXTENT_EVENTS, &at); at++)
            rings[count++].ring = event_ring_create(&reader.pool, at);
        for (struct followed_ring *followed = rings; followed < rings + count; followed++) {
            if (!followed->ring || !followed->ring->stream.header->stream || !read_ring(followed))
                continue;
            assert(followed->ring->stream.header->tid && followed->ring->stream.growths);
            event_ring_free_extents(followed->ring, &reader.pool);
            free(TAKE(followed->ring));
            events += followed->events;
            finished++;
        }
    }
    return events;
}

static void check_record(void *count, const struct ring_record *record)
{
    const char *body = (const char *)record->bytes.at + sizeof record->header;
    assert(!memcmp(body, body + 1, RECORD_SIZE - sizeof record->header - 1));
    ++*(int *)count;
    atomic_fetch_add_explicit(&early_reads, 1, memory_order_relaxed);
}

static int read_records(void)
{
    int count = 0;
    for (; count < WRITERS * RECORDS_EACH; usleep(200))
        ring_reader_drain(&reader, check_record, &count);
    return count;
}

int main(int argc, char **argv)
{
    bool is_events = argc > 1 && strcmp(argv[1], "events") == 0;
    struct event_settings settings = {.ring_size = RING_SIZE, .waits_when_full = true};
    if (ring_reader_init(&reader, settings, (struct call_settings){0}))
        return 1;
    writers_connect();
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, is_events ? write_events : write_records, NULL);
    printf("%d\n", is_events ? read_events() : read_records());
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
