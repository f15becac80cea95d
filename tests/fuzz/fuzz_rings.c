/*
 * The memory that a recorder shares with a program. An input is the program's steps: events and
 * records that are well formed, and bytes written anywhere. Whatever it does, the recorder must
 * write a file that reads. The program is always this process, so no other is ever looked at.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/collect/accounting.h"
#include "capture/events/event_source.h"
#include "capture/metrics/source.h"
#include "capture/session/preload_source.h"
#include "fuzz.h"
#include "recording/reader.h"
#include "recording/trace.h"
#include "recording/writer.h"

enum {
    THREADS = 2,
    EVENT_RING = 256 << 10,
    EXTENTS = 3 * THREADS + 1,
    MOST_DRAINS = 16,
};

struct rig {
    struct cursor steps;
    struct recording_writer writer;
    struct collector collector;
    struct preload_source preload;
    struct event_source events;
    struct chunk_feed feed;
    struct metric_source metrics;
    struct session *session;
    char *memory;
    struct event_ring_header *event_rings[THREADS];
    struct record_ring_header *record_rings[THREADS];
    struct metric_extent *metric_page;
    uint64_t positions[THREADS];
    uint64_t time_ns;
    int drains;
};

/* This binary's functions stand for a program's, with their signatures for captured values. */
static struct call_source *own_calls(void)
{
    static const struct call_options options = {".", .max_depth = 1, .takes_values = true};
    static struct call_source calls;
    static struct module_cache modules;
    static struct address_space space;
    static struct collector collector;
    if (!calls.planner.options) {
        REQUIRE(!planner_init(&calls.planner, &options));
        module_cache_init(&modules);
        address_space_load(
            &space, module_cache_get(&modules, &(struct file_identity){"/proc/self/exe"}, 0, 0, 0),
            0);
        calls.collector = &collector;
        collector_init(&collector);
        call_source_plan_injection(&calls, &space);
        call_source_await_plans(&calls, NULL, NULL);
        REQUIRE(calls.sites.count);
    }
    return &calls;
}

static void write_batch(void *context, struct batch *batch)
{
    struct rig *rig = context;
    batch_symbolize(batch, &rig->collector.warnings);
    REQUIRE(!recording_writer_append(&rig->writer, &batch->chunk));
    batch_destroy(batch);
}

/* Each extent has the smallest size, and they lie in the order of the table. */
static void *header_of(const struct rig *rig, uint32_t index)
{
    return rig->memory + rig->preload.reader.pool.layout.pool_start +
           (size_t)index * extent_room(SMALLEST_EXTENT);
}

static void *claim(struct rig *rig, enum extent_use use)
{
    struct session *session = rig->session;
    uint32_t index = session->extent_count++;
    session->extents[index] =
        extent_claimed(extent_new(session->pool_used, SMALLEST_EXTENT), use, (uint32_t)getpid());
    session->pool_used += extent_room(SMALLEST_EXTENT);
    return header_of(rig, index);
}

/* Every ring has a second generation from its second page on. Its extent follows the first's. */
static uint64_t *word_at(const struct rig *rig, uint32_t thread, uint64_t position)
{
    uint64_t *words = header_of(rig, 3 * thread + (position >= WORDS_IN_PAGE));
    return words + WORDS_IN_PAGE + position % (SMALLEST_EXTENT / sizeof *words);
}

static void add_word(struct rig *rig, uint32_t thread, uint64_t word)
{
    struct event_ring_header *header = rig->event_rings[thread];
    uint64_t position = rig->positions[thread]++;
    *word_at(rig, thread, position) = word;
    *word_at(rig, thread, position + 1) = position + 1;
    if (position + 1 == WORDS_IN_PAGE) {
        header->later[0] = (struct ring_generation){WORDS_IN_PAGE, 3 * thread + 1};
        header->growths = 1;
    }
    header->prepared = position + 2;
}

static void add_text(struct rig *rig, uint32_t thread, struct cursor text)
{
    while (cursor_left(&text)) {
        uint64_t bytes = 0;
        cursor_copy(&text, &bytes, LESSER(cursor_left(&text), BYTES_IN_WORD));
        add_word(rig, thread, DATA_WORD | bytes);
    }
}

static void add_event(struct rig *rig, uint32_t thread)
{
    struct cursor *steps = &rig->steps;
    uint64_t word = event_word(cursor_u8(steps) % WIRE_KINDS, 0);
    rig->time_ns += (uint64_t)(int8_t)cursor_u8(steps);
    add_word(rig, thread, TIME_WORD | rig->time_ns >> 32);
    uint64_t argument;
    if (word_is_of_scope(word) || word_is_of_call(word)) {
        argument = cursor_varint(steps);
    } else {
        struct cursor name = cursor_sized(steps);
        struct cursor text = cursor_sized(steps);
        argument = cursor_left(&name) | cursor_left(&text) << TEXT_LENGTH_SHIFT;
        add_text(rig, thread, name);
        add_text(rig, thread, text);
        for (int i = 0; i < EVENT_OPERANDS; i++)
            add_word(rig, thread, DATA_WORD | cursor_varint(steps));
    }
    if (rig->events.context.settings.has_total_order)
        add_word(rig, thread, DATA_WORD | ++rig->session->events.order.last);
    add_word(rig, thread, word | argument << WORD_ARGUMENT_SHIFT | (uint32_t)rig->time_ns);
}

static void add_record(struct rig *rig, uint32_t thread)
{
    struct record_ring_header *ring = rig->record_rings[thread];
    uint32_t kind = cursor_u8(&rig->steps) % (WIRE_COMMIT + 2);
    size_t zeroes = cursor_u8(&rig->steps);
    struct cursor body = cursor_sized(&rig->steps);
    struct wire_header header = {wire_aligned(sizeof header + cursor_left(&body) + zeroes), kind,
                                 rig->session->next_order++, (int64_t)rig->time_ns};
    if (ring->head % SMALLEST_EXTENT + header.size > SMALLEST_EXTENT)
        return;
    char *at = (char *)ring + EXTENT_HEADER + ring->head % SMALLEST_EXTENT;
    memcpy(mempcpy(at, &header, sizeof header), body.at, cursor_left(&body));
    ring->head += header.size;
}

static void scribble(struct rig *rig, uint32_t thread)
{
    struct session *session = rig->session;
    const struct ring_reader *reader = &rig->preload.reader;
    const struct {
        void *start;
        size_t size;
    } places[] = {
        {session, offsetof(struct session, extents)},
        {rig->event_rings[thread], sizeof **rig->event_rings},
        {rig->memory + reader->pool.layout.sites, 256},
        {(void *)session->extents, EXTENTS * sizeof *session->extents},
        {reader->pool.tallies, 256},
        {rig->record_rings[thread], sizeof **rig->record_rings},
        {rig->metric_page, 512},
        {(char *)rig->record_rings[thread] + EXTENT_HEADER, 4096},
    };
    size_t place = cursor_u8(&rig->steps) % COUNT_OF(places);
    size_t offset = cursor_varint(&rig->steps) % places[place].size;
    struct cursor bytes = cursor_sized(&rig->steps);
    memcpy((char *)places[place].start + offset, bytes.at,
           LESSER(cursor_left(&bytes), places[place].size - offset));
}

static void keep_own(_Atomic uint64_t *owner)
{
    if ((pid_t)(*owner >> 32) > 0)
        *owner = ring_owner((uint32_t)getpid(), (uint32_t)*owner);
}

static void drain(struct rig *rig)
{
    struct session *session = rig->session;
    for (uint32_t index = 0; index < EXTENTS; index++) {
        uint64_t extent = session->extents[index];
        if (extent_pid(extent))
            session->extents[index] = extent_claimed(
                extent & ((UINT64_C(1) << EXTENT_PID_SHIFT) - 1), EXTENT_FREE, (uint32_t)getpid());
        keep_own(header_of(rig, index));
    }
    for (int i = 0; i < 4; i++)
        keep_own(&rig->preload.reader.pool.tallies[i].owner);
    /* Looking through thousands of empty extents would only make each run slow. */
    session->extent_count &= 15U;
    event_source_begin_round(&rig->events);
    preload_source_drain(&rig->preload);
    event_source_drain(&rig->events);
    rig->drains++;
}

static void flush(struct rig *rig, bool is_last)
{
    drain(rig);
    preload_source_sweep(&rig->preload, false);
    event_source_sweep(&rig->events);
    if (is_last)
        metric_source_finish(&rig->metrics);
    event_source_flush(&rig->events, is_last);
    for (struct chunk chunk; chunk_feed_take(&rig->feed, &chunk); chunk_deinit(&chunk))
        REQUIRE(!recording_writer_append(&rig->writer, &chunk));
    struct batch *batch = collector_take_batch(&rig->collector, monotonic_ns());
    batch->chunk.is_last = is_last;
    write_batch(rig, batch);
}

static void connect_threads(struct rig *rig)
{
    struct session *session = rig->session;
    uint64_t owner = ring_owner((uint32_t)getpid(), 1);
    for (uint32_t thread = 0; thread < THREADS; thread++) {
        struct event_ring_header *events = rig->event_rings[thread] = claim(rig, EXTENT_EVENTS);
        claim(rig, EXTENT_MORE_EVENTS);
        struct record_ring_header *records = rig->record_rings[thread] = claim(rig, EXTENT_RECORDS);
        records->owner = events->owner = owner;
        records->tid = events->tid = (uint32_t)getpid() + thread;
        events->opened_ns = rig->collector.start_ns;
        events->stream = thread + 1;
    }
    session->events.last_stream = THREADS;
    rig->metric_page = claim(rig, EXTENT_METRICS);
    rig->metric_page->owner = rig->preload.reader.pool.tallies[0].owner = owner;
    session->tallies_used = 1;
    memcpy(rig->memory + session->layout.sites, "\0a\0b", 5);
    session->events.site_space_used = 5;
    rig->time_ns = (uint64_t)rig->collector.start_ns;
}

static size_t used_size(const struct ring_reader *reader)
{
    return reader->pool.layout.pool_start + (size_t)EXTENTS * extent_room(SMALLEST_EXTENT);
}

static void set_up(struct rig *rig, const char *path)
{
    uint8_t flags = cursor_u8(&rig->steps);
    struct ring_reader *reader = &rig->preload.reader;
    collector_init(&rig->collector);
    rig->collector.root = getpid();
    rig->collector.submit = write_batch;
    rig->collector.submit_context = rig;
    accounting_open_stream(&rig->collector, "timer", MILLISECOND);
    rig->collector.heap_period = flags & 1 ? 1 : 4096;
    preload_source_init(&rig->preload, &rig->collector);
    collector_process(&rig->collector, getpid());
    REQUIRE(!recording_writer_init(&rig->writer, path));
    REQUIRE(!ring_reader_init(reader,
                              (struct event_settings){EVENT_RING, .has_total_order = flags & 2},
                              (struct call_settings){0}));
    event_source_init(&rig->events, reader, &rig->collector);
    chunk_feed_init(&rig->feed);
    chunk_feed_close(&rig->feed); /* so that taking from it never waits */
    rig->events.feed = &rig->feed;
    rig->events.context.calls = own_calls();
    rig->events.context.slow_ns = flags & 4;
    static const struct go_source no_go;
    metric_source_init(&rig->metrics, &rig->collector, reader, &no_go, flags & 8 ? SECOND : 0);
    rig->memory =
        mmap(NULL, used_size(reader), PROT_READ | PROT_WRITE, MAP_SHARED, reader->descriptor, 0);
    rig->session = (struct session *)rig->memory;
    connect_threads(rig);
}

static void tear_down(struct rig *rig)
{
    munmap(rig->memory, used_size(&rig->preload.reader));
    metric_source_deinit(&rig->metrics);
    event_source_deinit(&rig->events);
    preload_source_deinit(&rig->preload);
    collector_deinit(&rig->collector);
    recording_writer_deinit(&rig->writer);
}

static struct error *keep_chunk(void *file, const struct chunk *chunk, struct text stored)
{
    (void)chunk;
    buffer_add_text(file, stored);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig rig = {cursor_over(data, size)};
    AUTO_BUFFER struct buffer file = {0};
    set_up(&rig, "/dev/null");
    rig.writer.tap = keep_chunk;
    rig.writer.tap_context = &file;
    while (cursor_left(&rig.steps) && rig.drains < MOST_DRAINS) {
        uint8_t step = cursor_u8(&rig.steps);
        uint32_t thread = (uint32_t)step % THREADS;
        step = (uint8_t)(step / THREADS % 16);
        if (step < 8)
            add_event(&rig, thread);
        else if (step < 11)
            add_record(&rig, thread);
        else if (step < 13)
            scribble(&rig, thread);
        else if (step == 13)
            add_word(&rig, thread, cursor_u64(&rig.steps));
        else if (step == 14)
            drain(&rig);
        else
            flush(&rig, false);
    }
    flush(&rig, true);
    tear_down(&rig);

    CLEANUP(trace_findings_deinit) struct trace_findings findings = {0};
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    REQUIRE(!trace_read(&(struct input){buffer_text(&file)}, NULL, &findings, &warnings));
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, buffer_text(&file), &warnings);
    while (recording_reader_next(&reader))
        continue;
    REQUIRE(!reader.skipped_damage && recording_reader_saw_end(&reader));
    return 0;
}
