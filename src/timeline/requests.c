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

static void close_at_loss(struct recorded_request *request, size_t index, int64_t loss_ns)
{
    dwell_timed_span *span = &request->spans.items[index];
    span->end_ns = GREATER(loss_ns - request->begin_ns, span->start_ns);
    span->is_open = false;
    vector_push(&request->lost_ends, {.time_ns = span->end_ns, .part = span->part, .span = index});
}

static int earlier_end_first(const void *left, const void *right)
{
    const struct lost_end *a = left;
    const struct lost_end *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->span, b->span);
}

/* Spans that began after the loss were taken to be inside those whose ends it swallowed. */
static void settle_lost_ends(struct recorded_request *request)
{
    for (size_t i = 0; i < request->unclosed.count; i++)
        if (request->unclosed.items[i] && request->unclosed.items[i]->has_loss)
            close_at_loss(request, i, request->unclosed.items[i]->loss_ns);
    vector_sort(&request->lost_ends, earlier_end_first);
    CLEANUP(map_deinit) struct map ended_by_part = {0};
    size_t next = 0;
    for (size_t i = 0; request->lost_ends.count && i < request->spans.count; i++) {
        dwell_timed_span *span = &request->spans.items[i];
        for (; next < request->lost_ends.count && request->lost_ends.items[next].span < i &&
               request->lost_ends.items[next].time_ns <= span->start_ns;
             next++)
            map_insert(&ended_by_part, request->lost_ends.items[next].part)->number++;
        span->depth -=
            (uint32_t)LESSER(span->depth, map_insert(&ended_by_part, span->part)->number);
    }
}

/* Whoever worked for a Go task worked for its parent too. */
static void pass_tenures_up(const struct request_reader *reader,
                            const struct recorded_request *request, int64_t end_ns)
{
    struct recorded_request *parent =
        request->parent != request->id ? map_pointer(&reader->open, request->parent) : NULL;
    for (size_t i = 0; parent && i < request->tenures.count; i++) {
        struct tenure tenure = request->tenures.items[i];
        tenure.end_ns = LESSER(tenure.end_ns, end_ns);
        tenure.part = 0;
        if (parent->tenures.count < MAX_REQUEST_ENTRIES)
            vector_push(&parent->tenures, tenure);
    }
}

static bool hand_over(struct request_reader *reader, struct recorded_request *request,
                      int64_t end_ns)
{
    settle_lost_ends(request);
    if (request->has_loss)
        end_ns = request->loss_ns;
    request->duration_ns = GREATER(end_ns - request->begin_ns, 0);
    request->may_lack_spans = losses_of(reader, request->pid) != request->losses_before;
    pass_tenures_up(reader, request, end_ns);
    bool goes_on = (reader->wanted && !map_find(reader->wanted, request->id)) ||
                   reader->on_request(reader->context, request);
    map_remove(&reader->open, request->id);
    vector_free(&request->tenures);
    map_deinit(&request->open_tenures);
    vector_free(&request->spans);
    vector_free(&request->unclosed);
    vector_free(&request->lost_ends);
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
    request->parent = reader->takes_roots ? 0 : event->fields.number;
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
    /* In a damaged recording ids may repeat, and end_span could then not find both. */
    const struct map_entry *known = map_find(&request->span_indexes, event->id);
    if (known)
        request->unclosed.items[known->number] = NULL;
    map_insert(&request->span_indexes, event->id)->number = request->spans.count;
    vector_push(&request->unclosed, event->span);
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
    if (!index)
        return;
    request->unclosed.items[index->number] = NULL;
    if (ended->ending == SPAN_END_LOST)
        close_at_loss(request, index->number, ended->end_ns);
    if (ended->ending != SPAN_ENDED)
        return;
    dwell_timed_span *span = &request->spans.items[index->number];
    span->end_ns = ended->end_ns - request->begin_ns;
    request->loss_ns = GREATER(request->loss_ns, ended->end_ns);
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
    dwell_timed_note note = {.title = keep_text(request, event->name->text),
                             .text = keep_text(request, event->text),
                             .cut_bytes = event->fields.number};
    vector_push(&request->notes, {reference ? index->number : NO_SPAN, note});
}

static void note_loss(struct request_reader *reader, const struct trace_event *event)
{
    map_insert(&reader->losses, event->thread->pid)->number++;
    const struct map_entry *current = map_find(&reader->current, event->thread->index);
    struct recorded_request *request = current ? map_pointer(&reader->open, current->number) : NULL;
    if (request && !request->has_loss) {
        request->has_loss = true;
        request->loss_ns = event->time_ns;
    }
}

/* The thread turns to the request with that id, or to none. */
static void change_tenure(struct request_reader *reader, const struct trace_event *event,
                          uint64_t id)
{
    struct map_entry *serving = map_insert(&reader->serving, event->thread->index);
    struct recorded_request *left = map_pointer(&reader->open, serving->number);
    const struct map_entry *open =
        left ? map_find(&left->open_tenures, event->thread->index) : NULL;
    if (open) {
        vector_at(&left->tenures, open->number - 1).end_ns = event->time_ns;
        map_remove(&left->open_tenures, event->thread->index);
    }
    serving->number = id;
    struct recorded_request *next = id ? map_pointer(&reader->open, id) : NULL;
    if (!next || next->tenures.count == MAX_REQUEST_ENTRIES)
        return;
    vector_push(&next->tenures,
                {.begin_ns = event->time_ns,
                 .end_ns = INT64_MAX,
                 .pid = event->thread->pid,
                 .tid = event->thread->tid,
                 .goroutine = event->thread->goroutine,
                 .part = event->kind == EVENT_REQUEST_JOIN ? next->part_count + 1
                                                           : state_for(next, event->thread)->part});
    map_insert(&next->open_tenures, event->thread->index)->number = next->tenures.count;
}

static bool take_event(void *context, const struct trace_event *event)
{
    struct request_reader *reader = context;
    reader->last_ns = GREATER(reader->last_ns, event->time_ns);
    if (event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE)
        note_loss(reader, event);
    uint64_t id = event->fields.request;
    if (event->kind == EVENT_REQUEST_BEGIN || event->kind == EVENT_REQUEST_SWITCH)
        map_insert(&reader->current, event->thread->index)->number = id;
    else if (event->kind == EVENT_THREAD_END)
        map_remove(&reader->current, event->thread->index);
    if (event->kind == EVENT_REQUEST_SWITCH || event->kind == EVENT_REQUEST_JOIN ||
        event->kind == EVENT_THREAD_END)
        change_tenure(reader, event, event->kind == EVENT_THREAD_END ? 0 : id);
    if (!id && event->kind == EVENT_NOTE && event->span)
        id = event->span->request;
    if (!id)
        return true;
    struct recorded_request *request = map_pointer(&reader->open, id);
    if (event->kind == EVENT_REQUEST_BEGIN) {
        bool goes_on = !request || hand_over(reader, request, request->begin_ns);
        if (!reader->wanted || map_find(reader->wanted, id) ||
            map_find(&reader->open, event->fields.number))
            begin_request(reader, event);
        change_tenure(reader, event, id);
        return goes_on;
    }
    if (request)
        request->has_loss = false;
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
        if (event->name->text.length && !text_is(event->name->text, request->name))
            request->name = keep_text(request, event->name->text);
        return hand_over(reader, request, event->time_ns);
    }
    return true;
}

/* 0 if the thread's outermost call was inherited. */
static uint64_t root_id(const struct trace_thread *thread)
{
    return thread->call_count && !thread->calls->is_inherited ? thread->calls->index + 1 : 0;
}

static bool take_call_event(void *context, const struct trace_event *event)
{
    struct trace_event meant = *event;
    if (event->kind == EVENT_CALL && event->call) {
        meant.kind = event->call->depth == 1 ? EVENT_REQUEST_BEGIN : EVENT_SPAN_BEGIN;
        meant.id = event->call->index + 1;
        meant.fields.request = root_id(event->thread);
    }
    return take_event(context, &meant);
}

static void end_call(void *context, const struct trace_call *call)
{
    struct request_reader *reader = context;
    if (call->is_inherited || (call->ending != SPAN_ENDED && call->ending != SPAN_UNWOUND))
        return;
    struct recorded_request *request =
        call->depth == 1 ? map_pointer(&reader->open, call->index + 1) : NULL;
    if (request) {
        request->is_finished = true;
        request->has_loss = false;
        hand_over(reader, request, call->end_ns);
    } else {
        end_span(reader, &(struct trace_span){.thread = call->thread,
                                              .id = call->index + 1,
                                              .request = root_id(call->thread),
                                              .end_ns = call->end_ns});
    }
}

struct trace_visitor request_reader_visitor(struct request_reader *reader)
{
    reader->last_ns = INT64_MIN;
    if (reader->takes_roots)
        return (struct trace_visitor){
            .on_event = take_call_event, .context = reader, .on_call = end_call};
    return (struct trace_visitor){.on_event = take_event, .on_span = end_span, .context = reader};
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
    map_deinit(&reader->current);
    map_deinit(&reader->serving);
}

struct error *request_reader_replay(struct request_reader *reader, const struct input *input)
{
    struct trace_visitor visitor = request_reader_visitor(reader);
    struct error *error = trace_replay(input, &visitor);
    request_reader_finish(reader);
    return error;
}

dwell_timings *recorded_request_timings(const struct recorded_request *request)
{
    dwell_timings *timings = timings_create(&(struct timings_sketch){
        .request = {.id = request->id,
                    .name = request->name,
                    .duration_ns = request->duration_ns,
                    .dropped_spans = request->dropped_spans,
                    .dropped_notes = request->dropped_notes},
        .spans = request->spans.items,
        .span_count = request->spans.count,
        .notes = request->notes.items,
        .note_count = request->notes.count,
    });
    if (!timings)
        memory_exhausted();
    return timings;
}
