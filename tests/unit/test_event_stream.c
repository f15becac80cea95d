/* The decoder of a thread's ring of events, on words that are written by hand. */
#include "unit.h"

#include "capture/events/event_stream.h"

enum {
    RING_WORDS = 256,
    STREAM_ID = 3,
    PARSE_SITE = 1,
    EMIT_SITE = 7,
};

static const char site_names[] = "\0parse\0emit";

struct rig {
    struct event_area area;
    struct event_context context;
    struct event_stream stream;
    struct call_source calls;
    uint64_t words[2][RING_WORDS];
    uint64_t written;
    VECTOR(struct decoded {
        uint32_t kind;
        const char *name;
        const char *text;
        int64_t time_ns;
        struct trace_fields fields;
    }) events;
};

static void put(struct rig *rig, uint64_t word)
{
    const struct held_generation *generation =
        event_stream_generation_at(&rig->stream, rig->written);
    rig->words[generation->extent][rig->written++ & generation->mask] = word;
    rig->stream.end = rig->written;
}

/* A time is in nanoseconds from 0, and its high half has been written. */
static int set_up(void **state)
{
    struct rig *rig = *state = aligned_alloc(_Alignof(struct rig), sizeof *rig);
    memset(rig, 0, sizeof *rig);
    rig->area.site_space_used = sizeof site_names;
    rig->context.area = &rig->area;
    rig->context.sites = (struct text){.start = site_names, .length = sizeof site_names};
    rig->context.calls = &rig->calls;
    rig->context.horizon_ns = INT64_MAX;
    event_clock_init(&rig->context.clock, false, 0);
    vector_push(&rig->calls.sites, {.name = "main"});
    rig->stream.id = STREAM_ID;
    rig->stream.trace.stream.id = STREAM_ID;
    rig->stream.generations[0] =
        (struct held_generation){.mask = RING_WORDS - 1, .words = rig->words[0]};
    put(rig, TIME_WORD);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    trace_batch_deinit(&rig->context.batch);
    map_deinit(&rig->context.site_names);
    string_table_deinit(&rig->context.site_strings);
    chunk_trace_deinit(&rig->stream.trace);
    span_labels_deinit(&rig->stream.labels);
    vector_free(&rig->calls.sites);
    vector_free(&rig->events);
    return 0;
}

static void put_bare(struct rig *rig, enum event_kind kind, uint32_t site, uint32_t time)
{
    put(rig, event_word(kind, site) | time);
}

static void put_text(struct rig *rig, const char *text)
{
    for (size_t at = 0; at < strlen(text); at += BYTES_IN_WORD) {
        uint64_t bytes = 0;
        memcpy(&bytes, text + at, strnlen(text + at, BYTES_IN_WORD));
        put(rig, DATA_WORD | bytes);
    }
}

static void put_event(struct rig *rig, struct decoded event)
{
    const char *name = event.name ?: "";
    const char *text = event.text ?: "";
    put_text(rig, name);
    put_text(rig, text);
    put(rig, DATA_WORD | event.fields.reference);
    put(rig, DATA_WORD | event.fields.request);
    put(rig, DATA_WORD | event.fields.number);
    if (event.fields.order)
        put(rig, DATA_WORD | event.fields.order);
    put(rig, event_word(event.kind, strlen(name) | strlen(text) << TEXT_LENGTH_SHIFT) |
                 (uint32_t)event.time_ns);
}

/* Reads what it can, and returns how many events there are by now. */
static size_t drain(struct rig *rig)
{
    while (event_stream_read(&rig->stream, &rig->context))
        continue;
    const struct chunk *chunk = &rig->context.batch.chunk;
    const struct chunk_trace *trace = &rig->stream.trace;
    struct cursor types = cursor_over(trace->types.items, trace->types.count);
    struct cursor times = cursor_over(trace->times.items, trace->times.count);
    struct cursor fields = cursor_over(trace->fields.items, trace->fields.count);
    struct trace_base base = {0};
    for (rig->events.count = 0; rig->events.count < trace->count;) {
        struct chunk_event_type type = vector_at(&chunk->event_types, cursor_varint(&types) - 1);
        base.time_ns += cursor_zigzag(&times);
        struct decoded event = {.kind = type.kind,
                                .name = string_table_get(&chunk->strings, type.name),
                                .time_ns = base.time_ns};
        trace_decode_fields(&fields, STREAM_ID, type.fields, &base, &event.fields);
        event.text = string_table_get(&chunk->strings, (string_id)event.fields.text);
        vector_push(&rig->events, event);
    }
    assert_false(types.failed || times.failed || fields.failed);
    assert_int_equal(cursor_left(&types) + cursor_left(&times) + cursor_left(&fields), 0);
    return rig->events.count;
}

static struct decoded expect(const struct rig *rig, size_t index, enum event_kind kind,
                             const char *name, int64_t time_ns)
{
    struct decoded event = vector_at(&rig->events, index);
    assert_int_equal(event.kind, kind);
    assert_string_equal(event.name, name);
    assert_int_equal(event.time_ns, time_ns);
    return event;
}

#define RIG_TEST(name) \
    static void name##_with(struct rig *rig); \
    static void name(void **state) \
    { \
        name##_with(*state); \
    } \
    static void name##_with(struct rig *rig)

TEST(a_word_holds_every_kind_and_is_told_from_data_and_positions)
{
    const uint32_t largest = (1 << 25) - 1;
    for (unsigned kind = 1; kind < WIRE_KINDS; kind++) {
        uint64_t word = event_word(kind, largest) | UINT32_MAX;
        assert_true(word_is_event(word));
        assert_int_equal(word_kind(word), kind);
        assert_int_equal(word_argument(word), largest);
        assert_int_equal(word_is_of_scope(word), kind <= EVENT_SCOPE_END);
        assert_int_equal(word_is_of_call(word), kind >= EVENT_CALL && kind <= EVENT_CALL_INHERITED);
        for (unsigned other = 0; other < WIRE_KINDS; other++)
            assert_int_equal(word_has_kind(word, other), other == kind);
    }
    assert_false(word_is_event(DATA_WORD | (DATA_WORD / 2 - 1)));
    assert_false(word_is_event(DATA_WORD / 2 - 1));
}

RIG_TEST(an_event_has_its_name_text_and_operands)
{
    put_event(rig,
              (struct decoded){
                  .kind = EVENT_SPAN_BEGIN, .name = "7 bytes", .time_ns = 10, .fields.request = 5});
    uint64_t mark = rig->written;
    put_event(rig,
              (struct decoded){.kind = EVENT_NOTE,
                               .name = "8 bytes!",
                               .text = "a text of four words or so",
                               .time_ns = 20,
                               .fields = {.reference = event_id(STREAM_ID, mark), .number = 9}});
    assert_int_equal(drain(rig), 2);
    struct decoded begin = expect(rig, 0, EVENT_SPAN_BEGIN, "7 bytes", 10);
    assert_int_equal(begin.fields.mark, mark);
    assert_int_equal(begin.fields.request, 5);
    struct decoded note = expect(rig, 1, EVENT_NOTE, "8 bytes!", 20);
    assert_string_equal(note.text, "a text of four words or so");
    assert_int_equal(note.fields.reference, event_id(STREAM_ID, mark));
    assert_int_equal(note.fields.number, 9);
    assert_int_equal(note.fields.mark, 0);
}

/* Long runs of small steps take the path that encodes eight at once; the others break them up. */
RIG_TEST(one_word_events_survive_laps_growth_and_any_step_of_time)
{
    static const struct {
        enum event_kind kind;
        uint32_t site;
        const char *name;
    } choices[] = {{EVENT_SCOPE_BEGIN, PARSE_SITE, "parse"},
                   {EVENT_SCOPE_END, EMIT_SITE, "emit"},
                   {EVENT_CALL, 1, "main"},
                   {EVENT_RETURN, 1, "main"}};
    AUTO_VECTOR VECTOR(struct decoded) written = {0};
    rig->stream.generations[++rig->stream.growths] = (struct held_generation){
        .start = 1000, .mask = RING_WORDS - 1, .words = rig->words[1], .extent = 1};
    for (uint64_t time = 1000; written.count < 3000;) {
        uint64_t high = time >> 32;
        time += random_below(30) ? random_below(60) : random_below(2) ? (uint64_t)-5 : 1 << 29;
        if (time >> 32 != high)
            put(rig, TIME_WORD | time >> 32);
        __auto_type choice = choices[random_below(COUNT_OF(choices))];
        put_bare(rig, choice.kind, choice.site, (uint32_t)time);
        vector_push(&written, {.kind = choice.kind, .name = choice.name, .time_ns = (int64_t)time});
        if (written.count % 150 == 0)
            assert_int_equal(drain(rig), written.count);
    }
    vector_each (event, &written)
        expect(rig, (size_t)(event - written.items), event->kind, event->name, event->time_ns);
    assert_false(rig->context.saw_damage);
}

RIG_TEST(reading_stops_at_a_word_that_is_only_prepared)
{
    put_bare(rig, EVENT_SCOPE_BEGIN, PARSE_SITE, 10);
    uint64_t unwritten = rig->written;
    put(rig, unwritten);
    assert_int_equal(drain(rig), 1);
    rig->written = unwritten;
    put_bare(rig, EVENT_SCOPE_END, PARSE_SITE, 20);
    assert_int_equal(drain(rig), 2);
    expect(rig, 1, EVENT_SCOPE_END, "parse", 20);
}

RIG_TEST(an_event_past_the_horizon_waits)
{
    for (uint32_t time = 10; time <= 40; time += 10)
        put_bare(rig, EVENT_CALL, 1, time);
    rig->context.horizon_ns = 30;
    assert_int_equal(drain(rig), 3);
    rig->context.horizon_ns = 40;
    assert_int_equal(drain(rig), 4);
}

/* As when a signal handler writes in the middle of an event, which is then begun again. */
RIG_TEST(data_without_its_event_is_passed_over)
{
    put_text(rig, "an abandoned name");
    put_event(rig, (struct decoded){.kind = EVENT_INSTANT, .name = "tick", .time_ns = 10});
    assert_int_equal(drain(rig), 1);
    expect(rig, 0, EVENT_INSTANT, "tick", 10);
}

RIG_TEST(a_stretch_of_damage_is_one_event_and_ends_at_a_time_word)
{
    const uint64_t damage[] = {
        0,
        0x4141414141414141, /* text */
        UINT64_MAX,
        event_word(EVENT_KINDS, 0),
        event_word(WIRE_KINDS - 1, 0),
        event_word(EVENT_DAMAGE, 0),
        event_word(EVENT_INSTANT, MAX_EVENT_NAME), /* without that much data */
        event_word(EVENT_SCOPE_BEGIN, PARSE_SITE + 1),
        event_word(EVENT_SCOPE_BEGIN, sizeof site_names),
        event_word(EVENT_CALL, 2),
    };
    for (uint32_t i = 0; i < COUNT_OF(damage); i++) {
        for (int operand = 0; operand < EVENT_OPERANDS; operand++)
            put(rig, DATA_WORD);
        put(rig, damage[i]);
        put_bare(rig, EVENT_CALL, 1, 999);
        put(rig, TIME_WORD);
        put_bare(rig, EVENT_RETURN, 1, i + 1);
        assert_int_equal(drain(rig), 2 * i + 2);
        expect(rig, 2 * (size_t)i, EVENT_DAMAGE, "", i);
        expect(rig, 2 * (size_t)i + 1, EVENT_RETURN, "main", i + 1);
    }
    assert_true(rig->context.saw_damage);
}

RIG_TEST(running_totals_of_losses_become_differences)
{
    put_event(rig, (struct decoded){.kind = EVENT_LOST, .fields = {.number = 5, .reference = 1}});
    put_event(rig, (struct decoded){.kind = EVENT_LOST, .fields = {.number = 12, .reference = 3}});
    put_event(rig, (struct decoded){.kind = EVENT_LOST, .fields = {.number = 11, .reference = 3}});
    assert_int_equal(drain(rig), 3);
    struct decoded second = expect(rig, 1, EVENT_LOST, "", 0);
    assert_int_equal(second.fields.number, 7);
    assert_int_equal(second.fields.depth, 2);
    expect(rig, 2, EVENT_DAMAGE, "", 0);
    assert_int_equal(rig->context.lost, 12);
}

RIG_TEST(under_total_order_every_event_needs_its_number)
{
    rig->context.settings.has_total_order = true;
    put_event(rig, (struct decoded){.kind = EVENT_INSTANT, .time_ns = 10, .fields.order = 4});
    put(rig, DATA_WORD | 6);
    put_bare(rig, EVENT_CALL, 1, 20);
    put_bare(rig, EVENT_CALL, 1, 30);
    assert_int_equal(drain(rig), 3);
    assert_int_equal(expect(rig, 0, EVENT_INSTANT, "", 10).fields.order, 4);
    assert_int_equal(expect(rig, 1, EVENT_CALL, "main", 20).fields.order, 6);
    expect(rig, 2, EVENT_DAMAGE, "", 20);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(cmocka_unit_test(a_word_holds_every_kind_and_is_told_from_data_and_positions),
          WITH_RIG(an_event_has_its_name_text_and_operands),
          WITH_RIG(one_word_events_survive_laps_growth_and_any_step_of_time),
          WITH_RIG(reading_stops_at_a_word_that_is_only_prepared),
          WITH_RIG(an_event_past_the_horizon_waits),
          WITH_RIG(data_without_its_event_is_passed_over),
          WITH_RIG(a_stretch_of_damage_is_one_event_and_ends_at_a_time_word),
          WITH_RIG(running_totals_of_losses_become_differences),
          WITH_RIG(under_total_order_every_event_needs_its_number))
