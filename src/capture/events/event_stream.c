#include "capture/events/event_stream.h"

#include "base/clock.h"

enum {
    /* Streams take turns, so that those of one moment are near each other in the file. */
    SLICE_WORDS = 1 << 14,
    WORDS_IN_LINE = 8,
    NAMED_FRAME_SIZE = 64, /* in a chunk, about */
    MAX_WATCHED_REQUESTS = 1 << 18,
};

static bool is_time(uint64_t word)
{
    return word >> 32 == TIME_WORD >> 32;
}

static bool names_site(uint64_t word)
{
    return word_is_of_scope(word) || word_is_of_call(word);
}

/* Its start is NULL if there is no such site. */
struct text event_site_name(void *data, uint32_t site)
{
    struct event_context *context = data;
    const struct map_entry *known = map_find(&context->site_names, site);
    if (known)
        return string_table_text(&context->site_strings, (string_id)known->number);
    const char *sites = context->sites.start;
    if (!site || site >= context->sites.length || site > context->area->site_space_used ||
        sites[site - 1])
        return (struct text){0};
    struct text name = {
        sites + site, strnlen(sites + site, LESSER(MAX_EVENT_NAME, context->sites.length - site))};
    map_insert(&context->site_names, site)->number = string_table_add(&context->site_strings, name);
    return event_site_name(context, site);
}

static void add_event(struct event_stream *stream, struct event_context *context, uint32_t type,
                      const struct trace_fields *fields)
{
    struct chunk_trace *trace = &stream->trace;
    size_t size = trace->fields.count;
    trace_encode_event(trace, &stream->base, type, stream->last_ns);
    trace_encode_fields(trace, &stream->base, fields);
    context->batch.size += trace->fields.count - size + USUAL_EVENT_SIZE;
    context->events++;
}

static void add_own_event(struct event_stream *stream, struct event_context *context,
                          enum event_kind kind, const struct trace_fields *fields)
{
    add_event(stream, context,
              trace_batch_type(&context->batch, kind, TEXT(""), trace_fields_present(fields)),
              fields);
}

static void add_damage(struct event_stream *stream, struct event_context *context)
{
    if (!stream->is_in_damage)
        add_own_event(stream, context, EVENT_DAMAGE, &(struct trace_fields){0});
    span_labels_drop_scopes(&stream->labels, UINT64_MAX);
    stream->has_values = false;
    stream->is_in_damage = context->saw_damage = true;
    stream->knows_time = false;
}

/* Fills in the fields from the thread's running totals. False if they cannot be true. */
static bool count_loss(struct event_stream *stream, struct event_context *context, uint64_t lost,
                       uint64_t lost_ends, struct trace_fields *fields)
{
    if (lost < stream->lost || lost_ends < stream->lost_ends ||
        lost > (uint64_t)(monotonic_ns() - stream->opened_ns))
        return false;
    *fields = (struct trace_fields){.order = fields->order,
                                    .number = lost - stream->lost,
                                    .depth = lost_ends - stream->lost_ends};
    stream->lost = lost;
    stream->lost_ends = lost_ends;
    context->lost += fields->number;
    span_labels_drop_scopes(&stream->labels, fields->depth);
    /* Any other span may have ended too, and the thread may have moved to another request. */
    for (size_t i = stream->labels.open.count; i; i--)
        if (!is_scope(&stream->labels.open.items[i - 1]))
            span_labels_remove(&stream->labels, stream->labels.open.items[i - 1].key);
    stream->labels.request = 0;
    return true;
}

void event_stream_add_loss(struct event_stream *stream, struct event_context *context,
                           uint64_t lost, uint64_t lost_ends)
{
    struct trace_fields fields = {0};
    if (!count_loss(stream, context, lost, lost_ends, &fields))
        add_damage(stream, context);
    else if (fields.number)
        add_own_event(stream, context, EVENT_LOST, &fields);
}

struct wire_event {
    enum event_kind kind;
    struct text name;
    struct text text;
    uint64_t operands[EVENT_OPERANDS];
    uint64_t order;
    char bytes[MAX_EVENT_WORDS * sizeof(uint64_t)];
};

/* Gathers the data before the event word at `position`. False if it is not all there. */
static bool gather(const struct event_stream *stream, struct event_context *context,
                   uint64_t position, uint64_t word, struct wire_event *event)
{
    event->kind = word_kind(word);
    bool is_bare = names_site(word);
    size_t name_length = is_bare ? 0 : word_argument(word) & MAX_EVENT_NAME;
    size_t text_length = is_bare ? 0 : word_argument(word) >> TEXT_LENGTH_SHIFT;
    size_t text_words = words_for_text(name_length) + words_for_text(text_length);
    size_t operands = is_bare ? 0 : EVENT_OPERANDS;
    size_t count = text_words + operands + context->settings.has_total_order;
    if (!event->kind || event->kind >= EVENT_KINDS || event->kind == EVENT_DAMAGE ||
        event->kind == EVENT_CALLERS || count > position)
        return false;
    memset(event->operands, 0, sizeof event->operands);
    event->order = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t data = event_stream_word_at(stream, position - count + i);
        if (!word_is_data(data))
            return false;
        data -= DATA_WORD;
        if (i < text_words)
            memcpy(event->bytes + i * BYTES_IN_WORD, &data, sizeof data);
        else
            *(i - text_words < operands ? &event->operands[i - text_words] : &event->order) = data;
    }
    event->name = (struct text){event->bytes, name_length};
    event->text =
        (struct text){event->bytes + words_for_text(name_length) * BYTES_IN_WORD, text_length};
    return event->order || !context->settings.has_total_order;
}

/* A span has a site or a name. */
static void follow_spans(struct event_stream *stream, enum event_kind kind, uint32_t site,
                         struct text name, const struct trace_fields *fields)
{
    struct span_labels *labels = &stream->labels;
    if (event_changes_request(kind) || kind == EVENT_SPAN_BEGIN)
        labels->request = fields->request;
    else if (kind == EVENT_REQUEST_END && labels->request == fields->request)
        labels->request = 0;
    if (kind == EVENT_SCOPE_BEGIN)
        span_labels_push(labels, site, site, NULL);
    else if (kind == EVENT_SCOPE_END)
        span_labels_end_scope(labels, site);
    else if (kind == EVENT_SPAN_BEGIN)
        span_labels_push(labels, event_id(stream->id, fields->mark), site,
                         site ? NULL : copy_prefix(name.start, name.length));
    else if (kind == EVENT_SPAN_END)
        span_labels_remove(labels, fields->reference);
}

/* 0 if there is no such site. Only the type of an event with no text is worth remembering. */
static uint32_t type_for_site(struct event_context *context, uint64_t word, uint32_t fields)
{
    const struct cached_type *cached = trace_batch_cached(&context->batch, word);
    if (cached_type_matches(cached, word) && !(fields & FIELD_TEXT))
        return cached->type;
    struct text name = {0};
    const struct hooked_site *site = call_source_site(context->calls, word_argument(word));
    if (word_is_of_scope(word))
        name = event_site_name(context, word_argument(word));
    else if (site)
        name = text_of(site->name);
    if (!name.start)
        return 0;
    uint32_t type = trace_batch_type(&context->batch, word_kind(word), name, fields);
    if (!(fields & FIELD_TEXT) && (word_is_of_scope(word) || !context->follows_rules))
        trace_batch_cache(&context->batch, word, type);
    return type;
}

static void add_callers(struct event_stream *stream, struct event_context *context, uint64_t order)
{
    struct trace_batch *batch = &context->batch;
    size_t known_stacks = batch->chunk.stacks.count;
    uint32_t stack;
    if (!root_callers_take(&context->calls->callers, order, &batch->callers, &batch->chunk, &stack))
        return;
    batch->size += (batch->chunk.stacks.count - known_stacks) * NAMED_FRAME_SIZE;
    /* --stack counts inlined functions too, so its frames may have more lines than are wanted. */
    uint64_t depth = (uint64_t)context->calls->planner.options->callers;
    add_own_event(stream, context, EVENT_CALLERS,
                  &(struct trace_fields){.depth = depth, .stack = stack});
}

static void keep_values(struct event_stream *stream, struct event_context *context,
                        const struct wire_event *event)
{
    add_callers(stream, context, event->operands[OPERAND_NUMBER]);
    stream->values.count = 0;
    buffer_add_text(&stream->values, event->text);
    stream->has_values = event->text.length > 0;
}

static string_id describe_values(const struct event_stream *stream, struct event_context *context,
                                 uint64_t word)
{
    const struct hooked_site *site = call_source_site(context->calls, word_argument(word));
    bool is_return = word_has_kind(word, EVENT_RETURN);
    if (!site || (!word_has_kind(word, EVENT_CALL) && !is_return))
        return 0;
    AUTO_BUFFER struct buffer text = {0};
    struct cursor captured = cursor_over(stream->values.items, stream->values.count);
    const struct injected_process *injection =
        site->go_signature ? collector_find_injection(context->calls->collector, stream->pid, NULL)
                           : NULL;
    if (site->go_signature)
        go_signature_write(site->go_signature, is_return, injection ? injection->program_bias : 0,
                           captured, &text);
    else if (site->signature)
        (is_return ? signature_write_result : signature_write_arguments)(site->signature, captured,
                                                                         &text);
    return trace_batch_text(&context->batch, buffer_text(&text));
}

/* A request may begin on a stream that is read after the one that it ends on. */
static void watch_for_slow_request(struct event_context *context, uint64_t request, int64_t time_ns)
{
    const struct map_entry *other = map_find(&context->request_edges, request);
    if (other) {
        context->saw_slow_request |= llabs(time_ns - (int64_t)other->number) > context->slow_ns;
        map_remove(&context->request_edges, request);
        return;
    }
    if (context->request_edges.count == MAX_WATCHED_REQUESTS)
        map_deinit(&context->request_edges); /* their ends were lost */
    map_insert(&context->request_edges, request)->number = (uint64_t)time_ns;
}

static void follow_for_pieces(struct event_stream *stream, struct event_context *context,
                              enum event_kind kind, const struct trace_fields *fields)
{
    if (kind == EVENT_CALL_ENDS_LOST)
        stream->open_calls -= (int64_t)LESSER(fields->number, INT32_MAX);
    else if (kind == EVENT_GOROUTINE)
        stream->goroutine = fields->number;
    else if (context->slow_ns && (kind == EVENT_REQUEST_BEGIN || kind == EVENT_REQUEST_END))
        watch_for_slow_request(context, fields->request, stream->last_ns);
}

void event_stream_add_derived(struct event_stream *stream, struct event_context *context,
                              enum event_kind kind, struct text name, struct trace_fields fields)
{
    /* A goroutine's samples are labelled by goroutine_labels.c, and its thread's are others'. */
    if (context->labels_samples && !stream->goroutine)
        follow_spans(stream, kind, 0, name, &fields);
    follow_for_pieces(stream, context, kind, &fields);
    add_event(stream, context,
              trace_batch_type(&context->batch, kind, name, trace_fields_present(&fields)),
              &fields);
}

void event_stream_add_at_site(struct event_stream *stream, struct event_context *context,
                              enum event_kind kind, uint32_t site, uint32_t type,
                              const struct trace_fields *fields)
{
    if (context->labels_samples)
        follow_spans(stream, kind, site, TEXT(""), fields);
    follow_for_pieces(stream, context, kind, fields);
    add_event(stream, context, type, fields);
}

static bool read_event(struct event_stream *stream, struct event_context *context, uint64_t word,
                       int64_t time_ns)
{
    struct wire_event event;
    if (!gather(stream, context, stream->position, word, &event))
        return false;
    if (event.kind == EVENT_VALUES) {
        stream->last_ns = time_ns;
        keep_values(stream, context, &event);
        return true;
    }
    struct trace_fields fields = {
        .order = event.order,
        .mark = event_has_id(event.kind) ? stream->position + 1 : 0,
        .reference = event.operands[OPERAND_REFERENCE],
        .request = event.kind == EVENT_GOROUTINE ? 0 : event.operands[OPERAND_REQUEST],
        .thread = event.kind == EVENT_GOROUTINE
                      ? (uint32_t)thread_ids_recall(&context->thread_ids, stream->pid,
                                                    (uint32_t)event.operands[OPERAND_THREAD])
                      : 0,
        .number = event.operands[OPERAND_NUMBER],
        .text = event.text.length ? trace_batch_text(&context->batch, event.text) : 0,
    };
    if (stream->has_values && word_is_of_call(word))
        fields.text = describe_values(stream, context, word);
    if (event.kind == EVENT_LOST &&
        !count_loss(stream, context, fields.number, fields.reference, &fields))
        return false;
    if (!stream->trace.stream.first_sequence && !stream->trace.count &&
        !context->settings.uses_ticks)
        stream->has_own_clock =
            time_ns + context->clock.origin_ns < stream->opened_ns ||
            event_clock_is_future(&context->clock, (uint64_t)(time_ns + context->clock.origin_ns));
    if (context->follows_rules)
        stream->last_ns = time_ns;
    bool is_kept =
        !context->follows_rules || event_stream_follow_rules(stream, context, word, &fields);
    stream->has_values = false;
    if (!is_kept)
        return true;
    uint32_t present = trace_fields_present(&fields);
    uint32_t type = names_site(word)
                        ? type_for_site(context, word, present)
                        : trace_batch_type(&context->batch, event.kind, event.name, present);
    if (!type)
        return false;
    stream->last_ns = time_ns;
    stream->is_in_damage = false;
    if (context->labels_samples)
        follow_spans(stream, event.kind, names_site(word) ? word_argument(word) : 0, event.name,
                     &fields);
    follow_for_pieces(stream, context, event.kind, &fields);
    add_event(stream, context, type, &fields);
    return true;
}

/* False if the word has to wait for a later round. */
static bool read_word(struct event_stream *stream, struct event_context *context)
{
    struct span_labels *labels = &stream->labels;
    uint64_t word = event_stream_word_at(stream, stream->position);
    __builtin_prefetch(event_stream_place_of(stream, stream->position + READ_AHEAD_WORDS));
    __builtin_prefetch(
        event_stream_place_of(stream, stream->position + READ_AHEAD_WORDS + WORDS_IN_LINE));
    for (uint64_t last = LESSER(stream->end - 1, stream->position + MAX_EVENT_WORDS);
         word_is_data(word) && stream->position < last;)
        word = event_stream_word_at(stream, ++stream->position);
    if (word == stream->position)
        return false;
    if (is_time(word)) {
        stream->time_high = word << 32;
        stream->knows_time = true;
    } else if (word_is_event(word) && stream->knows_time) {
        uint64_t time = stream->time_high | (uint32_t)word;
        int64_t time_ns = event_clock_convert(&context->clock, time);
        if (time_ns > context->horizon_ns && !sample_queue_peek(&labels->by_position) &&
            !event_clock_is_future(&context->clock, time))
            return false;
        if ((stream->awaits_creation = event_stream_awaits_creation(stream, context, word)))
            return false;
        for (const struct unlabelled_sample *sample;
             (sample = sample_queue_peek(&labels->by_time)) && sample->time_ns < time_ns &&
             !stream->has_own_clock;)
            span_labels_apply(labels, &labels->by_time, &context->labels);
        stream->was_brief = word_has_kind(word, BRIEF_KIND);
        if (!(stream->was_brief ? event_stream_read_brief : read_event)(stream, context, word,
                                                                        time_ns))
            add_damage(stream, context);
    } else if (!word_is_data(word)) {
        add_damage(stream, context);
    }
    stream->position++;
    return true;
}

bool event_stream_read(struct event_stream *stream, struct event_context *context)
{
    struct span_labels *labels = &stream->labels;
    uint64_t end = LESSER(stream->end, stream->position + SLICE_WORDS);
    while (stream->position < end) {
        const struct unlabelled_sample *placed = sample_queue_peek(&labels->by_position);
        const struct unlabelled_sample *timed = sample_queue_peek(&labels->by_time);
        if (placed && placed->position <= stream->position) {
            span_labels_apply(labels, &labels->by_position, &context->labels);
            continue;
        }
        uint64_t start = stream->position;
        if (stream->knows_time && !stream->is_in_damage && !stream->was_brief &&
            !stream->has_values && !context->settings.has_total_order &&
            (stream->trace.count || stream->trace.stream.first_sequence))
            event_stream_read_plain(stream, context, placed ? LESSER(placed->position, end) : end,
                                    timed ? LESSER(timed->time_ns, context->horizon_ns)
                                          : context->horizon_ns);
        if (stream->position == start && !read_word(stream, context))
            return stream->awaits_creation;
    }
    return stream->position < stream->end;
}

bool event_stream_is_drained(const struct event_stream *stream, const struct event_context *context)
{
    uint64_t prepared = stream->header->prepared;
    return prepared <= stream->position ||
           prepared - stream->position > context->settings.ring_size / sizeof(uint64_t) ||
           event_stream_word_at(stream, stream->position) == stream->position;
}

void event_stream_look_ahead(struct event_stream *stream, struct event_context *context)
{
    uint64_t time_high = stream->time_high;
    struct wire_event event;
    for (uint64_t position = stream->position; position < stream->end; position++) {
        uint64_t word = event_stream_word_at(stream, position);
        if (word == position)
            return;
        if (is_time(word))
            time_high = word << 32;
        if (word_has_kind(word, EVENT_SPAN_END) &&
            gather(stream, context, position, word, &event) &&
            event_id_stream(event.operands[OPERAND_REFERENCE]) != stream->id)
            map_insert(&context->labels.ended_elsewhere, event.operands[OPERAND_REFERENCE])
                ->number =
                (uint64_t)event_clock_convert(&context->clock, time_high | (uint32_t)word);
    }
}
