#include "fetch/profile_header.h"

#include <ctype.h>
#include <jansson.h>

/* Sums of two then fit in 64 bits. */
#define MAX_NUMBER (INT64_MAX / 2)

struct header_parser {
    struct arena *arena;
    bool failed;
};

static int64_t read_number(struct header_parser *parser, const json_t *value)
{
    json_int_t number = json_integer_value(value);
    if (json_is_integer(value) && number >= 0 && number <= MAX_NUMBER)
        return number;
    parser->failed = true;
    return 0;
}

static const char *read_text(struct header_parser *parser, const json_t *value)
{
    parser->failed |= !json_is_string(value);
    const char *at = json_is_string(value) ? json_string_value(value) : "";
    char *text = arena_strndup(parser->arena, at, strlen(at));
    char *end = text;
    for (; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *end++ = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *end = '\0';
    return text;
}

/* Pointers to that many items of that size, for the rows of a list. */
static void *allocate_list(struct header_parser *parser, const json_t *rows, size_t item_size,
                           size_t *count)
{
    parser->failed |= !json_is_array(rows);
    *count = json_array_size(rows);
    void **list = arena_alloc(parser->arena, (*count + 1) * sizeof *list);
    for (size_t i = 0; i < *count; i++)
        list[i] = arena_alloc(parser->arena, item_size);
    return list;
}

#define CELL(rows, row, column) json_array_get(json_array_get(rows, row), column)

static const dwell_timed_note *const *read_notes(struct header_parser *parser, const json_t *rows,
                                                 size_t *count)
{
    dwell_timed_note **notes = allocate_list(parser, rows, sizeof **notes, count);
    for (size_t i = 0; i < *count; i++)
        *notes[i] =
            (dwell_timed_note){.title = read_text(parser, CELL(rows, i, 0)),
                               .text = read_text(parser, CELL(rows, i, 1)),
                               .cut_bytes = (uint64_t)read_number(parser, CELL(rows, i, 2))};
    return (const dwell_timed_note *const *)notes;
}

static void read_timings(struct header_parser *parser, const json_t *rows, dwell_timings *request)
{
    dwell_timing **timings = allocate_list(parser, rows, sizeof **timings, &request->timing_count);
    for (size_t i = 0; i < request->timing_count; i++)
        *timings[i] = (dwell_timing){.name = read_text(parser, CELL(rows, i, 0)),
                                     .count = (uint64_t)read_number(parser, CELL(rows, i, 1)),
                                     .total_ns = read_number(parser, CELL(rows, i, 2)),
                                     .self_ns = read_number(parser, CELL(rows, i, 3))};
    request->timings = (const dwell_timing *const *)timings;
}

static void read_spans(struct header_parser *parser, const json_t *rows, dwell_timings *request)
{
    dwell_timed_span **spans = allocate_list(parser, rows, sizeof **spans, &request->span_count);
    for (size_t i = 0; i < request->span_count; i++) {
        size_t timing = (size_t)read_number(parser, CELL(rows, i, 0));
        parser->failed |= timing >= request->timing_count;
        dwell_timed_span *span = spans[i];
        *span = (dwell_timed_span){
            .name = parser->failed ? "" : request->timings[timing]->name,
            .start_ns = read_number(parser, CELL(rows, i, 1)),
            .elapsed_ns = read_number(parser, CELL(rows, i, 2)),
            .self_ns = read_number(parser, CELL(rows, i, 3)),
            .depth = (uint32_t)read_number(parser, CELL(rows, i, 4)),
            .part = (uint32_t)read_number(parser, CELL(rows, i, 5)),
            .is_open = read_number(parser, CELL(rows, i, 6)) != 0,
        };
        span->end_ns = span->start_ns + span->elapsed_ns;
        span->notes = read_notes(parser, CELL(rows, i, 7), &span->note_count);
    }
    request->spans = (const dwell_timed_span *const *)spans;
}

static uint64_t read_count(struct header_parser *parser, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value ? (uint64_t)read_number(parser, value) : 0;
}

struct error *profile_header_parse(struct text header, struct fetched_profile *profile)
{
    json_error_t fault;
    json_auto_t *root = json_loadb(header.start, header.length, 0, &fault);
    if (!root)
        return error_new("it is not JSON: %s", fault.text);
    if (json_integer_value(json_object_get(root, "v")) != 1)
        return error_new("it is not of version 1");
    struct header_parser parser = {&profile->arena, false};
    dwell_timings *request = &profile->request;
    request->id = (uint64_t)read_number(&parser, json_object_get(root, "id"));
    request->name = read_text(&parser, json_object_get(root, "name"));
    request->duration_ns = read_number(&parser, json_object_get(root, "ns"));
    request->unaccounted_ns = read_number(&parser, json_object_get(root, "unaccounted"));
    read_timings(&parser, json_object_get(root, "timings"), request);
    read_spans(&parser, json_object_get(root, "spans"), request);
    request->notes = read_notes(&parser, json_object_get(root, "notes"), &request->note_count);
    request->dropped_spans = read_count(&parser, root, "dropped");
    const json_t *cut = json_object_get(root, "cut");
    profile->cut_timings = read_count(&parser, cut, "timings");
    profile->cut_spans = read_count(&parser, cut, "spans");
    profile->cut_notes = read_count(&parser, cut, "notes");
    return parser.failed ? error_new("a value is missing, or of the wrong type") : NULL;
}
