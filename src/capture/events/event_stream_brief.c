/* Reads brief events, whose texts are sites: see wire/events.h. */
#include "capture/events/event_stream.h"

#define NO_SUCH_SITE UINT32_MAX

__attribute__((noinline)) static uint32_t
add_to_batch(struct event_context *context, enum event_kind kind, uint32_t site, uint32_t fields)
{
    struct text name = site ? event_site_name(context, site) : TEXT("");
    return !name.start ? NO_SUCH_SITE
           : kind      ? trace_batch_type(&context->batch, kind, name, fields)
                       : trace_batch_text(&context->batch, name);
}

/* The type of such an event, or for kind 0 the site's string. */
static uint32_t look_up(struct event_context *context, enum event_kind kind, uint32_t site,
                        uint32_t fields)
{
    /* Bit 32 is clear, so it differs from the keys of one-word events. */
    uint64_t key = (uint64_t)fields << 40 | (uint64_t)kind << 33 | UINT64_C(1) << 31 | site;
    struct cached_type *cached = &context->batch.cache[hash_u64(key) >> (64 - TYPE_CACHE_BITS)];
    if (cached->word != key)
        *cached = (struct cached_type){key, add_to_batch(context, kind, site, fields)};
    return cached->type;
}

static bool add(struct event_stream *stream, struct event_context *context, enum event_kind kind,
                uint32_t name, uint32_t text, struct trace_fields *fields, int64_t time_ns)
{
    fields->text = text ? look_up(context, 0, text, 0) : 0;
    uint32_t type = look_up(context, kind, name, trace_fields_present(fields));
    if (fields->text == NO_SUCH_SITE || type == NO_SUCH_SITE)
        return false;
    stream->last_ns = time_ns;
    stream->is_in_damage = stream->has_values = false;
    event_stream_add_at_site(stream, context, kind, name, type, fields);
    return true;
}

static bool may_be_brief(enum event_kind kind)
{
    return (kind >= EVENT_SPAN_BEGIN && kind <= EVENT_NOTE) ||
           (kind >= EVENT_REQUEST_BEGIN && kind <= EVENT_REQUEST_MERGE);
}

/* With all inlined, the fields stay in registers and those that are 0 cost nothing. */
__attribute__((flatten)) bool event_stream_read_brief(struct event_stream *stream,
                                                      struct event_context *context, uint64_t word,
                                                      int64_t time_ns)
{
    uint32_t argument = word_argument(word);
    enum event_kind kind = argument % WIRE_KINDS;
    uint64_t mark = stream->position + 1;
    uint64_t distance = argument >> BRIEF_DISTANCE_SHIFT;
    bool has_data = argument & BRIEF_HAS_DATA;
    if (!may_be_brief(kind) || distance >= mark || (has_data && mark < BRIEF_WORDS) ||
        context->settings.has_total_order)
        return false;
    uint64_t request = has_data ? event_stream_word_at(stream, mark - BRIEF_WORDS) : DATA_WORD;
    uint64_t sites = has_data ? event_stream_word_at(stream, mark - BRIEF_WORDS + 1) : DATA_WORD;
    if (!word_is_data(request) || !word_is_data(sites))
        return false;
    uint32_t name = sites % BRIEF_SITES;
    uint32_t title = (sites >> BRIEF_SITE_BITS) % BRIEF_SITES;
    uint32_t text = (sites >> 2 * BRIEF_SITE_BITS) % BRIEF_SITES;
    struct trace_fields fields = {.mark = event_has_id(kind) ? mark : 0,
                                  .reference = distance ? event_id(stream->id, mark - distance) : 0,
                                  .request = request - DATA_WORD};
    if (kind == EVENT_NOTE)
        return add(stream, context, kind, title, text, &fields, time_ns);
    if (!add(stream, context, kind, name, 0, &fields, time_ns))
        return false;
    if (kind != EVENT_SPAN_BEGIN || !title)
        return true;
    fields.mark = 0;
    fields.reference = event_id(stream->id, mark);
    return add(stream, context, EVENT_NOTE, title, text, &fields, time_ns);
}
