#include "timeline/requests.h"

/* The value of an entry in `parts`. */
union part_state {
    uint64_t number;
    struct {
        uint32_t part;
        uint32_t depth;
    };
};

static const char *keep_text(struct recorded_request *request, struct text text)
{
    return arena_strndup(&request->text, text.start, text.length);
}

static uint64_t losses_of(const struct request_reader *reader, uint32_t pid)
{
    const struct map_entry *entry = map_find(&reader->losses, pid);
    return entry ? entry->number : 0;
}

static bool hand_over(struct request_reader *reader, struct recorded_request *request,
                      int64_t end_ns)
{
    request->duration_ns = GREATER(end_ns - request->begin_ns, 0);
    request->may_lack_spans = losses_of(reader, request->pid) != request->losses_before;
    bool goes_on = reader->on_request(reader->context, request);
    map_remove(&reader->open, request->id);
    vector_free(&request->spans);
    vector_free(&request->notes);
    map_deinit(&request->span_indexes);
    map_deinit(&request->parts);
    arena_deinit(&request->text);
    free(request);
    return goes_on;
}

static void begin_request(struct request_reader *reader, const struct trace_event *event)
{
    struct recorded_request *request = must_calloc(1, sizeof *request);
    request->id = event->fields.request;
    request->name = keep_text(request, event->name->text);
    request->pid = event->thread->pid;
    request->tid = event->thread->tid;
    request->begin_ns = event->time_ns;
    request->losses_before = losses_of(reader, request->pid);
    map_insert(&reader->open, request->id)->pointer = request;
}

/* All the threads that a request is switched to share the state of part 0. */
static union part_state *state_for(struct recorded_request *request,
                                   const struct trace_thread *thread)
{
    struct map_entry *entry = map_find(&request->parts, thread->index + 1);
    return (union part_state *)&(entry ? entry : map_insert(&request->parts, 0))->number;
}

static void begin_span(struct recorded_request *request, const struct trace_event *event)
{
    if (request->spans.count == MAX_REQUEST_ENTRIES) {
        request->dropped_spans++;
        return;
    }
    union part_state *state = state_for(request, event->thread);
    map_insert(&request->span_indexes, event->id)->number = request->spans.count;
    vector_push(&request->spans, {.name = keep_text(request, event->name->text),
                                  .start_ns = event->time_ns - request->begin_ns,
                                  .end_ns = INT64_MAX,
                                  .depth = state->depth++,
                                  .part = state->part,
                                  .is_open = true});
}

static void end_span(void *context, const struct trace_span *ended)
{
    const struct request_reader *reader = context;
    struct recorded_request *request = map_pointer(&reader->open, ended->request);
    const struct map_entry *index = request ? map_find(&request->span_indexes, ended->id) : NULL;
    if (!index || ended->ending != SPAN_ENDED)
        return;
    dwell_timed_span *span = &request->spans.items[index->number];
    span->end_ns = ended->end_ns - request->begin_ns;
    span->is_open = false;
    union part_state *state = state_for(request, ended->thread);
    state->depth -= state->depth && state->part == span->part;
}

static void add_note(struct recorded_request *request, const struct trace_event *event)
{
    uint64_t reference = event->fields.reference;
    const struct map_entry *index = map_find(&request->span_indexes, reference);
    if ((reference && !index) || request->notes.count == MAX_REQUEST_ENTRIES) {
        request->dropped_notes++;
        return;
    }
    dwell_timed_note note = {keep_text(request, event->name->text), keep_text(request, event->text),
                             event->fields.number};
    vector_push(&request->notes, {reference ? index->number : NO_SPAN, note});
}

static bool take_event(void *context, const struct trace_event *event)
{
    struct request_reader *reader = context;
    reader->last_ns = GREATER(reader->last_ns, event->time_ns);
    if (event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE)
        map_insert(&reader->losses, event->thread->pid)->number++;
    uint64_t id = event->fields.request;
    if (!id && event->kind == EVENT_NOTE && event->span)
        id = event->span->request;
    if (!id)
        return true;
    struct recorded_request *request = map_pointer(&reader->open, id);
    if (event->kind == EVENT_REQUEST_BEGIN) {
        bool goes_on = !request || hand_over(reader, request, request->begin_ns);
        begin_request(reader, event);
        return goes_on;
    }
    if (!request) {
        reader->late_spans += event->kind == EVENT_SPAN_BEGIN;
    } else if (event->kind == EVENT_SPAN_BEGIN) {
        begin_span(request, event);
    } else if (event->kind == EVENT_NOTE) {
        add_note(request, event);
    } else if (event->kind == EVENT_REQUEST_JOIN) {
        map_insert(&request->parts, event->thread->index + 1)->number =
            (union part_state){.part = ++request->part_count}.number;
    } else if (event->kind == EVENT_REQUEST_END) {
        request->is_finished = true;
        return hand_over(reader, request, event->time_ns);
    }
    return true;
}

struct trace_visitor request_reader_visitor(struct request_reader *reader)
{
    reader->last_ns = INT64_MIN;
    return (struct trace_visitor){take_event, end_span, reader};
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void request_reader_finish(struct request_reader *reader)
{
    AUTO_VECTOR u64_vector ids = {0};
    map_each (entry, &reader->open)
        vector_push(&ids, entry->key);
    vector_sort(&ids, compare_ids);
    vector_each (id, &ids)
        hand_over(reader, map_pointer(&reader->open, *id), reader->last_ns);
    map_deinit(&reader->open);
    map_deinit(&reader->losses);
}

dwell_timings *recorded_request_timings(const struct recorded_request *request)
{
    dwell_timings *timings = timings_create(&(struct timings_sketch){
        {request->id, request->name, request->duration_ns, .dropped_spans = request->dropped_spans,
         .dropped_notes = request->dropped_notes},
        request->spans.items,
        request->spans.count,
        request->notes.items,
        request->notes.count,
    });
    if (!timings)
        memory_exhausted();
    return timings;
}
