/*
 * Puts the events of all threads in one order.
 *
 * The problem. Each thread writes its own stream of events, and a recording holds the streams in
 * runs, as the recorder happened to drain them. Sorting by time would be wrong: clocks drift
 * between cores and two events can share a tick, so a receive may be stamped before its send. And a
 * recording may be larger than memory.
 *
 * The approach. The recording says what happened before what, and times only settle the rest. An
 * event has up to three predecessors:
 *
 *   - the event before it in its stream;
 *   - the event that it refers to, as a receive does to its send;
 *   - under --order=total, the event with the number before its own.
 *
 * This is a k-way merge that respects those edges. Each stream offers its next event in the heap
 * `ready`, keyed by time, or by number under total order. The first one *passes*: it is handed to
 * the visitor. If it refers to an event that has not passed, its stream is parked among the
 * `waiters` of that event's stream instead:
 *
 *   stream 1:  a@10 ---- send@30 ---- b@50       a passes. receive is next by time, but send has
 *                          |                     not passed, so stream 2 waits on stream 1. send
 *                          v                     passes and wakes it, and receive is moved to 30.
 *   stream 2:          receive@28 ---- c@40      The order is a, send, receive, c, b.
 *
 *                 load              first                  its reference has passed
 *   chunks ---> window ---> ready ---------> next event ----------------------------> visitor
 *                             ^                  | it has not
 *                             |                  v
 *                             +---- wake ---- waiters
 *
 * An event that others can refer to has a *mark*, a number that rises within its stream. Its id is
 * the stream and the mark. So "has it passed?" is one comparison with the stream's `passed_mark`,
 * and needs no table of past events. Only their times need one: `recent_marks` is a cache of fixed
 * size, and a comparison that it misses is counted and reported.
 *
 * An event that is stamped before a predecessor is a *contradiction*. It is moved to that
 * predecessor's time, and the first one is described in the findings. The command decides whether
 * to refuse the recording or to show the repaired times.
 *
 * The *window* (trace_window.c) is the part of the file that has been loaded and has not passed. It
 * is kept at USUAL_WINDOW, and grows up to LARGEST_WINDOW in search of a missing predecessor. One
 * that is not found by then is taken to be absent.
 *
 * What must stay true:
 *
 *   - Every event passes exactly once, whatever the file holds. A missing predecessor or a cycle is
 *     reported as a fault, and never stops the merge.
 *   - A stream with a next event is in exactly one place: `ready`, one heap of `waiters`, or the
 *     window's list of `woken` streams.
 *   - Times move only later, and no further than the latest predecessor's.
 *   - A file gives the same order each time: ties go to the stream with the lower id.
 *   - Memory depends on the window and on the number of streams, not on the number of events.
 *   - A live source is asked for a chunk only when nothing is ready, as asking may block.
 *   - Recordings that were joined with `cat` are merged one after another. They share no ids.
 */
#include <inttypes.h>

#include "recording/trace_reader.h"

enum {
    /* How far ahead the merge looks, and how far it will look for an event that it waits for. */
    USUAL_WINDOW = 8 << 20,
    LARGEST_WINDOW = 256 << 20,
    RECENT_MARKS = 1 << 14,
};

struct merge {
    struct trace_reader reader;
    min_heap ready;
    stream_vector awaited; /* those that have, or lately had, waiters */
    struct passed_event *recent_marks;
    struct passed_event last_numbered;
    uint64_t last_order;
    uint64_t uncompared;
    size_t usual_window; /* both are 0 for a live source, which must not be waited for */
    size_t largest_window;
};

static bool began_first(struct heap_entry a, struct heap_entry b)
{
    return ((struct trace_stream *)a.pointer)->id < ((struct trace_stream *)b.pointer)->id;
}

static void add_stream(min_heap *heap, struct heap_entry stream)
{
    min_heap_add(heap, stream, began_first);
}

static struct trace_stream *take_stream(min_heap *heap)
{
    return min_heap_take(heap, began_first).pointer;
}

static struct passed_event digest(const struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    return (struct passed_event){.thread = event->thread,
                                 .name = event->name,
                                 .kind = event->kind,
                                 .sequence = event->sequence,
                                 .id = event->id,
                                 .stamped_ns = event->time_ns,
                                 .repaired_ns = stream->earliest_ns};
}

static ALWAYS_INLINE void remember(struct passed_event *place, struct passed_event event)
{
    if (place->name != event.name) {
        trace_name_release(place->name);
        trace_name_retain(event.name);
    }
    *place = event;
}

__attribute__((cold)) static void note_contradiction(struct trace_findings *findings,
                                                     const struct passed_event *earlier,
                                                     struct passed_event later)
{
    AUTO_FREE char *first = trace_describe(earlier);
    AUTO_FREE char *second = trace_describe(&later);
    findings->skew_ns = (uint64_t)(earlier->stamped_ns - later.stamped_ns);
    free(findings->contradiction);
    findings->contradiction =
        format_string("%s comes after %s, but is stamped %" PRIu64 " ns before it", second, first,
                      findings->skew_ns);
}

static ALWAYS_INLINE void place_after(struct merge *merge, struct trace_stream *stream,
                                      const struct passed_event *earlier)
{
    if (!earlier->thread || stream->next.time_ns >= earlier->repaired_ns)
        return;
    stream->earliest_ns = GREATER(stream->earliest_ns, earlier->repaired_ns);
    if (earlier->stamped_ns - stream->next.time_ns > (int64_t)merge->reader.findings->skew_ns)
        note_contradiction(merge->reader.findings, earlier, digest(stream));
}

/* Under total order, an event that the recorder added has no number and goes at once. */
static struct heap_entry queued(const struct merge *merge, struct trace_stream *stream)
{
    uint64_t order = stream->next.fields.order;
    bool by_number = order || merge->reader.findings->has_total_order;
    return (struct heap_entry){.key = by_number ? (int64_t)order : stream->earliest_ns,
                               .pointer = stream};
}

static ALWAYS_INLINE struct heap_entry admit(struct merge *merge, struct trace_stream *stream)
{
    stream->earliest_ns = stream->next.time_ns;
    stream->is_reference_settled = false;
    if (stream->next.fields.order)
        merge->reader.findings->has_total_order = true;
    place_after(merge, stream, &stream->previous);
    return queued(merge, stream);
}

static void admit_woken(struct merge *merge)
{
    vector_each (stream, &merge->reader.woken)
        add_stream(&merge->ready, admit(merge, *stream));
    merge->reader.woken.count = 0;
}

static ALWAYS_INLINE bool widen(struct merge *merge, size_t limit)
{
    if (merge->reader.window_size >= limit || !trace_window_load(&merge->reader))
        return false;
    admit_woken(merge);
    return true;
}

static struct passed_event *recent_mark(const struct merge *merge, uint64_t id)
{
    return &merge->recent_marks[hash_u64(id) % RECENT_MARKS];
}

/* An id has only a mark's low bits. The high ones are inferred from the newest that is loaded. */
static uint64_t whole_mark(const struct trace_stream *source, uint64_t id)
{
    uint64_t furthest = source->loaded_mark + (UINT64_C(1) << 31);
    uint64_t distance = (furthest - id) & EVENT_MARK_MASK;
    return distance < furthest ? furthest - distance : UINT64_MAX;
}

static void compare_with_passed(struct merge *merge, struct trace_stream *stream,
                                const struct trace_stream *source)
{
    const struct passed_event *recent = recent_mark(merge, stream->next.fields.reference);
    if (recent->id == stream->next.fields.reference)
        place_after(merge, stream, recent);
    else if (stream->earliest_ns < source->passed_mark_ns)
        merge->uncompared++;
}

static void report_orphan(struct merge *merge, const struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    /* What it refers to may well be in the part that was never written. */
    if (merge->reader.is_at_end && !recording_reader_saw_end(&merge->reader.chunks))
        return;
    trace_lacks_start(&merge->reader, event,
                      event->kind == EVENT_FLOW_RECEIVE ? "a receive without its send"
                      : event->kind == EVENT_SPAN_END   ? "an end without its start"
                                                        : "it follows an event that is not there");
}

/* False if the stream was parked or more was loaded: another event may now be the first. */
static bool settle_reference(struct merge *merge, struct trace_stream *stream)
{
    uint64_t id = stream->next.fields.reference;
    struct trace_stream *source = map_pointer(&merge->reader.streams_by_id, event_id_stream(id));
    uint64_t mark = source ? whole_mark(source, id) : UINT64_MAX;
    if (source && (mark <= source->passed_mark || map_find(&merge->reader.open_spans, id))) {
        if (source != stream)
            compare_with_passed(merge, stream, source);
        stream->is_reference_settled = true;
        return true;
    }
    if (source && source != stream && mark <= source->loaded_mark) {
        if (!source->waiters.count)
            vector_push(&merge->awaited, source);
        add_stream(&source->waiters, (struct heap_entry){.key = (int64_t)mark,
                                                         .pointer = take_stream(&merge->ready)});
        return false;
    }
    if (source != stream && event_id_stream(id) && widen(merge, merge->largest_window))
        return false;
    report_orphan(merge, stream);
    return true;
}

static void wake_waiters(struct merge *merge, struct trace_stream *source)
{
    while (source->waiters.count && (uint64_t)source->waiters.items[0].key <= source->passed_mark) {
        struct trace_stream *waiter = take_stream(&source->waiters);
        place_after(merge, waiter, &source->previous);
        waiter->is_reference_settled = true;
        add_stream(&merge->ready, queued(merge, waiter));
    }
    while (merge->awaited.count && !vector_last(&merge->awaited)->waiters.count)
        merge->awaited.count--;
}

/* Streams that wait for each other, which no recorder writes. They go on as if they did not. */
static bool break_deadlock(struct merge *merge)
{
    vector_each (source, &merge->awaited) {
        while ((*source)->waiters.count) {
            struct trace_stream *waiter = take_stream(&(*source)->waiters);
            trace_fault_at(&merge->reader, &waiter->next, "it follows an event that follows it");
            waiter->is_reference_settled = true;
            add_stream(&merge->ready, queued(merge, waiter));
        }
    }
    merge->awaited.count = 0;
    return merge->ready.count;
}

static void pass_numbers(struct merge *merge, struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    if (event->fields.order && event->fields.order <= merge->last_order) {
        trace_fault_at(&merge->reader, event, "a duplicate or late number in the total order");
    } else if (event->fields.order) {
        place_after(merge, stream, &merge->last_numbered);
        remember(&merge->last_numbered, digest(stream));
        merge->last_order = event->fields.order;
    }
    if (!event->fields.mark)
        return;
    if (event->fields.mark <= stream->passed_mark)
        trace_fault_at(&merge->reader, event, "a duplicate id");
    stream->passed_mark = GREATER(stream->passed_mark, event->fields.mark);
    stream->passed_mark_ns = stream->earliest_ns;
    remember(recent_mark(merge, event->id), digest(stream));
}

static bool pass_event(struct merge *merge, struct trace_stream *stream)
{
    struct trace_findings *findings = merge->reader.findings;
    struct trace_event *event = &stream->next;
    if (event->fields.order | event->fields.mark)
        pass_numbers(merge, stream);
    remember(&stream->previous, digest(stream));
    if (event->time_ns != stream->earliest_ns) {
        findings->moved_events++;
        findings->largest_move_ns =
            GREATER(findings->largest_move_ns, (uint64_t)(stream->earliest_ns - event->time_ns));
        event->time_ns = stream->earliest_ns;
    }
    if (event->time_ns < findings->first_ns)
        findings->first_ns = event->time_ns;
    findings->last_ns = GREATER(findings->last_ns, event->time_ns);
    findings->events++;
    bool goes_on = trace_spans_visit(&merge->reader, stream);
    if (trace_window_advance(&merge->reader, stream))
        min_heap_replace_first(&merge->ready, admit(merge, stream), began_first);
    else
        take_stream(&merge->ready);
    if (stream->waiters.count)
        wake_waiters(merge, stream);
    return goes_on;
}

/* False if it was stopped. */
static bool merge_recording(struct merge *merge)
{
    admit_woken(merge);
    for (;;) {
        if (widen(merge,
                  merge->ready.count || merge->awaited.count ? merge->usual_window : SIZE_MAX))
            continue;
        if (!merge->ready.count && !break_deadlock(merge))
            return true;
        struct trace_stream *stream = merge->ready.items[0].pointer;
        const struct trace_fields *fields = &stream->next.fields;
        /* A number can be missing for good: a signal handler or a kill cut its event short. */
        if (fields->order > merge->last_order + 1 && widen(merge, merge->largest_window))
            continue;
        if (fields->reference && !stream->is_reference_settled && !settle_reference(merge, stream))
            continue;
        if (!pass_event(merge, stream))
            return false;
    }
}

static void forget_recording(struct merge *merge)
{
    trace_spans_finish(&merge->reader);
    for (size_t i = 0; i < RECENT_MARKS; i++)
        trace_name_release(merge->recent_marks[i].name);
    free(TAKE(merge->recent_marks));
    trace_name_release(merge->last_numbered.name);
    merge->last_numbered = (struct passed_event){0};
    merge->last_order = 0;
}

static struct error *conclude(struct merge *merge, struct warnings *warnings)
{
    struct trace_reader *reader = &merge->reader;
    struct trace_findings *findings = reader->findings;
    if (!findings->events)
        findings->first_ns = findings->last_ns = 0;
    findings->threads = reader->streams.count;
    if (reader->error || !reader->is_at_end)
        return reader->error;
    if (reader->chunks.misplaced_chunks)
        trace_fault(reader, "chunks are missing, repeated or out of order");
    if (findings->begun_earlier)
        warnings_add(warnings,
                     "%" PRIu64
                     " span(s) or call(s) began in a piece that is not here, and are left out",
                     findings->begun_earlier);
    if (merge->uncompared)
        warnings_add(warnings,
                     "the times of %" PRIu64 " events could not be compared with those of events "
                     "long before them, which they follow",
                     merge->uncompared);
    findings->is_complete = recording_reader_saw_end(&reader->chunks) &&
                            !reader->chunks.skipped_damage && !reader->chunks.gap_count &&
                            !findings->fault_count;
    return recording_reader_finish(&reader->chunks);
}

static struct error *merge_all(struct merge *merge, struct warnings *warnings)
{
    merge->reader.findings->first_ns = INT64_MAX;
    merge->reader.findings->last_ns = INT64_MIN;
    for (bool goes_on = true; goes_on;) {
        merge->recent_marks = must_calloc(RECENT_MARKS, sizeof *merge->recent_marks);
        goes_on = merge_recording(merge);
        forget_recording(merge);
        goes_on = goes_on && trace_window_next_recording(&merge->reader);
    }
    struct error *error = conclude(merge, warnings);
    trace_window_deinit(&merge->reader);
    vector_free(&merge->ready);
    vector_free(&merge->awaited);
    return error;
}

struct error *trace_read(const struct input *input, const struct trace_visitor *visitor,
                         struct trace_findings *findings, struct warnings *warnings)
{
    if (!recording_is_within(input->bytes))
        return mapped_files_verify(input->bytes) ?: error_new("it is not a dwell recording");
    struct merge merge = {.reader = {.input = input,
                                     .visitor = visitor ? *visitor : (struct trace_visitor){0},
                                     .findings = findings},
                          .usual_window = USUAL_WINDOW,
                          .largest_window = LARGEST_WINDOW};
    recording_reader_init(&merge.reader.chunks, input->bytes, warnings);
    return merge_all(&merge, warnings);
}

uint64_t trace_follow(struct chunk_source source, const struct trace_visitor *visitor)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    CLEANUP(trace_findings_deinit) struct trace_findings findings = {0};
    struct merge merge = {.reader = {.visitor = *visitor,
                                     .findings = &findings,
                                     .source = source,
                                     .chunks.warnings = &warnings}};
    error_free(merge_all(&merge, &warnings));
    return findings.calls;
}

struct error *trace_replay(const struct input *input, const struct trace_visitor *visitor)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    CLEANUP(trace_findings_deinit) struct trace_findings findings = {0};
    return trace_read(input, visitor, &findings, &warnings);
}
