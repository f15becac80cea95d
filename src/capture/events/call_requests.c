#include "capture/events/call_requests.h"

#include <inttypes.h>

#include "base/scan.h"
#include "capture/events/scrubbing.h"

enum {
    MAX_NAMES = 500,
    LONGEST_NAME = 200,
    LONGEST_METHOD = 16,
    /* Ends can be lost, so each table forgets all when it has this many. */
    MAX_REMEMBERED = 1 << 18,
};

#define OTHER_NAME "{other}"

struct open_request {
    uint64_t key;
    bool is_named;   /* by a rule for names, or by a route */
    bool is_counted; /* its name comes from the program's input, and so there may be any number */
    bool has_children;
    uint8_t method_length;
    uint8_t name_length;
    char name[LONGEST_NAME];
};

struct values {
    struct text of_items[MAX_FETCHES];
    uint64_t key;
    bool has_key;
};

static uint64_t number_in(struct text bytes)
{
    uint64_t number = 0;
    if (bytes.length)
        memcpy(&number, bytes.start, LESSER(bytes.length, sizeof number));
    return number;
}

static struct values read_values(const struct rule_call *call, bool of_results)
{
    const struct rule *rule = call->site->rule;
    struct values values = {0};
    struct cursor bytes = call->values;
    for (size_t i = 0; i < rule->item_count; i++) {
        const struct rule_item *item = &rule->items[i];
        values.of_items[i] = TEXT("");
        if (item->path->is_result != of_results || call->site->unfound >> i & 1)
            continue;
        /* In C, a result is a struct captured_result. */
        uint16_t length = sizeof(uint64_t);
        if (!of_results || call->site->is_go)
            cursor_copy(&bytes, &length, sizeof length);
        struct cursor value = cursor_take(&bytes, length);
        if (!value.failed)
            values.of_items[i] = cursor_text(value);
        if (item->use == ITEM_KEY) {
            values.has_key = true;
            values.key = hash_pair((uint64_t)call->pid, number_in(values.of_items[i]));
        }
    }
    return values;
}

static void add_value(struct buffer *out, const struct rule_item *item, struct text value)
{
    /* The upper half of a register that holds an int is not defined. */
    if (item->path->is_number && value.length)
        buffer_printf(out, "%" PRId32, (int32_t)number_in(value));
    else if (item->use == ITEM_SQL)
        scrub_sql(value, out);
    else if (item->use == ITEM_PATH)
        scrub_path(value, out);
    else if (item->use == ITEM_TRACEPARENT)
        scrub_traceparent(value, out);
    else if (item->use == ITEM_LINE)
        scrub_request_line(value, out);
    else
        buffer_add_text(out, item->use == ITEM_COMMAND ? scan_word(&value) : value);
}

static bool is_part_of_name(const struct rule_item *item)
{
    return item->use != ITEM_NOTE && item->use != ITEM_KEY && item->use != ITEM_TRACEPARENT;
}

static void write_event(const struct rule_call *call, enum event_kind kind, struct text name,
                        struct trace_fields fields)
{
    call->write(call->context, kind, name, TEXT(""), fields);
}

static void write_notes(const struct rule_call *call, const struct values *values, uint64_t request,
                        uint64_t span)
{
    const struct rule *rule = call->site->rule;
    struct buffer *text = &call->shared->text;
    for (size_t i = 0; (request || span) && i < rule->item_count; i++) {
        const struct rule_item *item = &rule->items[i];
        if (item->use == ITEM_KEY || (is_part_of_name(item) && !span && rule->role != RULE_NOTE))
            continue;
        text->count = 0;
        add_value(text, item, values->of_items[i]);
        if (text->count)
            call->write(call->context, EVENT_NOTE, text_of(item->title), buffer_text(text),
                        (struct trace_fields){.request = request, .reference = span});
    }
}

static const char *title_of(const struct hooked_site *site)
{
    return site->rule->title ?: site->name;
}

static const char *innermost_span(const struct stream_requests *own)
{
    for (size_t i = own->frames.count; i--;)
        if (own->frames.items[i].span)
            return title_of(own->frames.items[i].site);
    return NULL;
}

static void note_change(const struct rule_call *call)
{
    if (call->goroutine)
        goroutine_labels_note(&call->shared->goroutines, call->pid, call->goroutine,
                              (struct goroutine_change){.time_ns = call->time_ns,
                                                        .request = call->own->current,
                                                        .span = innermost_span(call->own)});
}

static void switch_to(const struct rule_call *call, uint64_t request)
{
    if (call->own->current == request)
        return;
    call->own->current = request;
    write_event(call, EVENT_REQUEST_SWITCH, TEXT(""), (struct trace_fields){.request = request});
    note_change(call);
}

static void set_name(struct open_request *request, struct text name)
{
    size_t length = LESSER(name.length, sizeof request->name);
    while (length < name.length && length && (name.start[length] & 0xc0) == 0x80)
        length--;
    request->name_length = (uint8_t)length;
    memcpy(request->name, name.start, length);
}

/* False if the values give none. */
static bool take_name(const struct rule_call *call, const struct values *values,
                      struct open_request *request)
{
    const struct rule *rule = call->site->rule;
    struct buffer *name = &call->shared->text;
    name->count = 0;
    bool is_counted = true;
    for (size_t i = 0; i < rule->item_count; i++) {
        const struct rule_item *item = &rule->items[i];
        struct text value = values->of_items[i];
        /* A route that ends in a slash stands for a whole tree, often another router's. */
        if (!is_part_of_name(item) || !value.length ||
            (item->use == ITEM_ROUTE && text_ends_with(value, "/")))
            continue;
        if (item->use == ITEM_ROUTE && !memchr(value.start, ' ', value.length))
            buffer_add(name, request->name, request->method_length);
        if (name->count)
            buffer_add_char(name, ' ');
        add_value(name, item, value);
        if (item->use == ITEM_METHOD)
            request->method_length = name->count <= LONGEST_METHOD ? (uint8_t)name->count : 0;
        is_counted &= item->use != ITEM_ROUTE;
    }
    if (name->count) {
        set_name(request, buffer_text(name));
        request->is_counted = is_counted;
    }
    return name->count;
}

static struct text shown_name(struct call_requests *shared, const struct open_request *request,
                              bool is_final)
{
    struct text name = {request->name, request->name_length};
    uint64_t hash = hash_bytes(name.start, name.length);
    if (!request->is_counted || map_find(&shared->names, hash))
        return name;
    if (shared->names.count >= MAX_NAMES) {
        shared->has_too_many_names |= is_final;
        return TEXT(OTHER_NAME);
    }
    if (is_final)
        map_insert(&shared->names, hash);
    return name;
}

static void forget(struct call_requests *shared, uint64_t id)
{
    struct open_request *request = map_pointer(&shared->open, id);
    const struct map_entry *keyed = request ? map_find(&shared->keyed, request->key) : NULL;
    if (keyed && keyed->number == id)
        map_remove(&shared->keyed, request->key);
    map_remove(&shared->open, id);
    free(request);
}

static void forget_all(struct map *owners)
{
    map_each (entry, owners)
        free(entry->pointer);
    map_deinit(owners);
}

static void remember(struct map *table, uint64_t key, uint64_t value)
{
    if (table->count == MAX_REMEMBERED)
        map_deinit(table);
    map_insert(table, key)->number = value;
}

/* 0 if the rule asks for a name, and there is none: PostgreSQL reports that it is idle so. */
static uint64_t begin_request(const struct rule_call *call, const struct values *values)
{
    const struct rule *rule = call->site->rule;
    struct call_requests *shared = call->shared;
    struct open_request begun = {.key = values->key};
    set_name(&begun, text_of(title_of(call->site)));
    if (!take_name(call, values, &begun) && rule->role == RULE_BEGIN && rule->item_count &&
        is_part_of_name(rule->items))
        return 0;
    uint64_t id = ++*call->last_request;
    if (shared->open.count == MAX_REMEMBERED)
        forget_all(&shared->open);
    map_insert(&shared->open, id)->pointer =
        memcpy(must_malloc(sizeof begun), &begun, sizeof begun);
    if (values->has_key)
        remember(&shared->keyed, values->key, id);
    shared->request_count++;
    call->own->current = id;
    write_event(call, EVENT_REQUEST_BEGIN, shown_name(shared, &begun, false),
                (struct trace_fields){.request = id, .mark = true});
    write_notes(call, values, id, 0);
    note_change(call);
    return id;
}

static void end_request(const struct rule_call *call, uint64_t id)
{
    const struct open_request *request = map_pointer(&call->shared->open, id);
    if (!id || !request)
        return;
    write_event(call, EVENT_REQUEST_END, shown_name(call->shared, request, true),
                (struct trace_fields){.request = id});
    if (request->has_children)
        remember(&call->shared->ended_ns, id, (uint64_t)call->time_ns);
    forget(call->shared, id);
    call->own->bound = call->own->bound == id ? 0 : call->own->bound;
    if (call->own->current == id) {
        call->own->current = 0;
        note_change(call);
    }
}

/* A goroutine may outlive the request that started it, which another stream has ended. */
static uint64_t live_request(const struct rule_call *call, uint64_t id)
{
    const struct map_entry *ended = id ? map_find(&call->shared->ended_ns, id) : NULL;
    return (ended ? (int64_t)ended->number > call->time_ns
                  : map_find(&call->shared->open, id) != NULL)
               ? id
               : 0;
}

static uint64_t find_request(const struct rule_call *call, const struct values *values)
{
    if (!values->has_key)
        return live_request(call, call->own->current);
    const struct map_entry *keyed = map_find(&call->shared->keyed, values->key);
    return keyed ? keyed->number : 0;
}

static void name_request(const struct rule_call *call, const struct values *values, uint64_t id)
{
    const struct rule *rule = call->site->rule;
    struct open_request *request = map_pointer(&call->shared->open, id);
    if (!request || request->is_named)
        return;
    /* A route may be refined by an inner router. Any other name is from the outermost call. */
    bool has_name = take_name(call, values, request);
    if (!rule->item_count) {
        set_name(request, text_of(title_of(call->site)));
        request->is_counted = false;
    }
    request->is_named = !rule->item_count || (has_name && request->is_counted);
}

static bool is_in_own_request(const struct stream_requests *own)
{
    vector_each (frame, &own->frames)
        if (frame->began)
            return true;
    return false;
}

static void begin_span(const struct rule_call *call, const struct values *values,
                       struct rule_frame *frame)
{
    /* As when PQexec calls PQgetResult. */
    const char *title = title_of(call->site), *around = innermost_span(call->own);
    if (call->site->rule->title && around && strcmp(around, title) == 0)
        return;
    frame->span = call->event_id;
    call->shared->span_count++;
    write_event(call, EVENT_SPAN_BEGIN, text_of(title),
                (struct trace_fields){.request = frame->request, .mark = true});
    write_notes(call, values, frame->request, frame->span);
    note_change(call);
}

static void begin_lasting(const struct rule_call *call, const struct values *values)
{
    uint64_t previous = call->own->current;
    if (values->has_key) {
        begin_request(call, values);
        switch_to(call, previous);
    } else if (!call->own->bound) {
        call->own->bound = begin_request(call, values);
    }
}

static bool acts_at_return(const struct rule *rule)
{
    for (size_t i = 0; i < rule->item_count; i++)
        if (rule->items[i].path->is_result)
            return true;
    return false;
}

void call_requests_enter(const struct rule_call *call)
{
    const struct rule *rule = call->site->rule;
    if (!rule) {
        vector_push(&call->own->frames, {.site = call->site});
        return;
    }
    struct values values = read_values(call, false);
    vector_push(&call->own->frames, {.site = call->site,
                                     .request = find_request(call, &values),
                                     .previous = call->own->current});
    struct rule_frame *frame = &vector_last(&call->own->frames);
    if (rule->role == RULE_REQUEST && !is_in_own_request(call->own)) {
        frame->request = frame->began = begin_request(call, &values);
        frame->has_switched = true;
    } else if (rule->role == RULE_SPAN) {
        begin_span(call, &values, frame);
    } else if (rule->role == RULE_BEGIN && !acts_at_return(rule)) {
        begin_lasting(call, &values);
    } else if (rule->role == RULE_END) {
        frame->request = values.has_key ? frame->request : call->own->bound;
    } else if (rule->role == RULE_RESUME && frame->request) {
        frame->has_switched = true;
        switch_to(call, frame->request);
    } else if (rule->role == RULE_NAME) {
        name_request(call, &values, frame->request);
    } else if (rule->role == RULE_NOTE) {
        write_notes(call, &values, frame->request, 0);
    }
}

/* False if the call began before dwell came, or its beginning was lost. */
static bool pop_frame(const struct rule_call *call, struct rule_frame *frame)
{
    struct stream_requests *own = call->own;
    if (!own->frames.count || (call->site && vector_last(&own->frames).site != call->site))
        return false;
    *frame = own->frames.items[--own->frames.count];
    return true;
}

void call_requests_leave(const struct rule_call *call)
{
    const struct rule *rule = call->site->rule;
    struct rule_frame frame;
    if (!pop_frame(call, &frame))
        return;
    if (rule && acts_at_return(rule) && cursor_left(&call->values) && !frame.is_inherited) {
        struct values values = read_values(call, true);
        if (rule->role == RULE_BEGIN)
            begin_lasting(call, &values);
        else if (rule->role == RULE_NAME || frame.began)
            name_request(call, &values, frame.request);
        write_notes(call, &values, frame.request, frame.span);
    }
    if (frame.span) {
        write_event(call, EVENT_SPAN_END, TEXT(""), (struct trace_fields){.reference = frame.span});
        note_change(call);
    }
    end_request(call, rule && rule->role == RULE_END ? frame.request : frame.began);
    if (frame.has_switched)
        switch_to(call, live_request(call, frame.previous));
}

void call_requests_inherit(const struct rule_call *call, uint64_t creation)
{
    const struct map_entry *created_in = map_find(&call->shared->creations, creation);
    vector_push(&call->own->frames, {.site = call->site, .is_inherited = true});
    if (!created_in)
        return;
    vector_last(&call->own->frames).has_switched = true;
    call->own->current = created_in->number;
    map_remove(&call->shared->creations, creation);
    if (!call->own->current)
        return;
    write_event(call, EVENT_REQUEST_JOIN, TEXT(""),
                (struct trace_fields){.request = call->own->current, .mark = true});
    note_change(call);
}

void call_requests_note_creation(const struct rule_call *call)
{
    struct open_request *request = map_pointer(&call->shared->open, call->own->current);
    if (request)
        request->has_children = true;
    remember(&call->shared->creations, call->event_id, live_request(call, call->own->current));
}

void call_requests_suspend(const struct rule_call *call)
{
    struct rule_frame frame;
    if (!pop_frame(call, &frame))
        return;
    if (call->shared->suspended.count == MAX_REMEMBERED)
        forget_all(&call->shared->suspended);
    map_insert(&call->shared->suspended, call->event_id)->pointer =
        memcpy(must_malloc(sizeof frame), &frame, sizeof frame);
    if (frame.has_switched)
        switch_to(call, live_request(call, frame.previous));
}

void call_requests_resume(const struct rule_call *call, uint64_t suspension)
{
    AUTO_FREE struct rule_frame *frame = map_pointer(&call->shared->suspended, suspension);
    if (!frame)
        return;
    map_remove(&call->shared->suspended, suspension);
    frame->previous = call->own->current;
    vector_push(&call->own->frames, *frame);
    if (frame->has_switched)
        switch_to(call, frame->request);
}

/* Such requests get no end, so that no reader takes the time of the loss for one. */
void call_requests_lose(const struct rule_call *call, uint64_t ends)
{
    struct stream_requests *own = call->own;
    for (; ends && own->frames.count; ends--)
        forget(call->shared, own->frames.items[--own->frames.count].began);
    forget(call->shared, own->bound);
    own->bound = 0;
    own->current = own->frames.count ? live_request(call, own->current) : 0;
    note_change(call);
}

void call_requests_deinit(struct call_requests *requests)
{
    forget_all(&requests->open);
    forget_all(&requests->suspended);
    map_deinit(&requests->keyed);
    map_deinit(&requests->creations);
    map_deinit(&requests->ended_ns);
    map_deinit(&requests->names);
    goroutine_labels_deinit(&requests->goroutines);
    buffer_deinit(&requests->text);
}
