#include "report/waterfall.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "profile/units.h"

enum {
    BAR_WIDTH = 30,
    TIME_WIDTH = 10,
    NAME_COLUMN = 2 * TIME_WIDTH + BAR_WIDTH + 6,
    MAX_INDENT = 20,
    /* Of more spans than this, the shortest are left to --json. */
    MAX_SPANS_DRAWN = 200,
};

static void add_time(struct buffer *out, int64_t time_ns)
{
    buffer_add_aligned(out, format_value(time_ns, "ns", "auto").text, TIME_WIDTH);
}

static void add_line_end(struct buffer *out, const char *name)
{
    buffer_add_string(out, "  ");
    escape_printable(out, text_of(name));
    buffer_add_char(out, '\n');
}

static int most_self_time_first(const void *left, const void *right)
{
    const dwell_timing *a = *(const dwell_timing *const *)left;
    const dwell_timing *b = *(const dwell_timing *const *)right;
    return COMPARE(b->self_ns, a->self_ns) ?: strcmp(a->name, b->name);
}

static void add_totals(struct buffer *out, const dwell_timings *request)
{
    AUTO_VECTOR VECTOR(const dwell_timing *) rows = {0};
    vector_append(&rows, request->timings, request->timing_count);
    vector_sort(&rows, most_self_time_first);
    buffer_printf(out, "%*s%*s%*s %6s  name\n", TIME_WIDTH, "count", TIME_WIDTH, "total",
                  TIME_WIDTH, "self", "self%");
    vector_each (row, &rows) {
        buffer_printf(out, "%*" PRIu64, TIME_WIDTH, (*row)->count);
        add_time(out, (*row)->total_ns);
        add_time(out, (*row)->self_ns);
        buffer_printf(out, " %s", format_percent((*row)->self_ns, request->duration_ns).text);
        add_line_end(out, (*row)->name);
    }
    buffer_printf(out, "%*s", 2 * TIME_WIDTH, "");
    add_time(out, request->unaccounted_ns);
    buffer_printf(out, " %s  (unaccounted)\n",
                  format_percent(request->unaccounted_ns, request->duration_ns).text);
}

static void add_notes(struct buffer *out, const dwell_timed_note *const *notes, size_t count,
                      int indent)
{
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%*s", indent, "");
        escape_printable(out, text_of(notes[i]->title));
        buffer_add_string(out, ": ");
        escape_printable(out, text_of(notes[i]->text));
        if (notes[i]->cut_bytes)
            buffer_printf(out, " [%" PRIu64 " more bytes]", notes[i]->cut_bytes);
        buffer_add_char(out, '\n');
    }
}

static void add_span(struct buffer *out, const dwell_timed_span *span, int64_t duration_ns)
{
    double scale = (double)BAR_WIDTH / (double)GREATER(duration_ns, 1);
    double first = LESSER((double)span->start_ns * scale, BAR_WIDTH - 1);
    double last = (double)span->end_ns * scale;
    add_time(out, span->start_ns);
    add_time(out, span->elapsed_ns);
    buffer_add_string(out, "  |");
    for (int column = 0; column < BAR_WIDTH; column++) {
        bool is_first = column <= first && first < column + 1;
        bool is_covered = first < column + 0.5 && column + 0.5 < last;
        buffer_add_string(out, is_covered ? "#" : is_first ? "." : " ");
    }
    int indent = 2 * (int)LESSER(span->depth, MAX_INDENT);
    buffer_printf(out, "|  %*s", indent, "");
    escape_printable(out, text_of(span->name));
    if (span->part)
        buffer_printf(out, " (part %u)", span->part);
    buffer_add_string(out, span->is_open ? " (still open)\n" : "\n");
    add_notes(out, span->notes, span->note_count, NAME_COLUMN + indent + 2);
}

static int longer_first(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

static void add_spans(struct buffer *out, const dwell_timings *request)
{
    AUTO_VECTOR i64_vector lengths = {0};
    for (size_t i = 0; i < request->span_count; i++)
        vector_push(&lengths, request->spans[i]->elapsed_ns);
    vector_sort(&lengths, longer_first);
    int64_t too_short = lengths.count > MAX_SPANS_DRAWN ? lengths.items[MAX_SPANS_DRAWN] : -1;
    size_t hidden = 0;
    buffer_printf(out, "\n%*s%*s\n", TIME_WIDTH, "start", TIME_WIDTH, "elapsed");
    for (size_t i = 0; i < request->span_count; i++) {
        if (request->spans[i]->elapsed_ns > too_short)
            add_span(out, request->spans[i], request->duration_ns);
        else
            hidden++;
    }
    if (hidden)
        buffer_printf(out,
                      "  %zu spans of at most %s are not drawn; the totals and --json have them\n",
                      hidden, format_value(too_short, "ns", "auto").text);
}

void waterfall_add_text(struct buffer *out, const dwell_timings *request)
{
    add_notes(out, request->notes, request->note_count, 2);
    buffer_add_char(out, '\n');
    add_totals(out, request);
    if (request->span_count)
        add_spans(out, request);
    if (request->dropped_spans)
        buffer_printf(out,
                      "  %" PRIu64 " spans were past the request's memory, and are in no total\n",
                      request->dropped_spans);
    if (request->dropped_notes)
        buffer_printf(out, "  %" PRIu64 " notes were left out\n", request->dropped_notes);
}

void waterfall_add_hot_text(struct buffer *out, const char *heading, const struct hot_list *list,
                            const char *unit)
{
    if (!list->count)
        return;
    buffer_printf(out, "\n  %s, %s in all:\n", heading,
                  format_value(list->total, unit, "auto").text);
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_aligned(out, format_value(list->items[i].value, unit, "auto").text, TIME_WIDTH);
        buffer_printf(out, " %s", format_percent(list->items[i].value, list->total).text);
        add_line_end(out, list->items[i].name);
    }
}

void waterfall_add_totals_json(struct json_writer *json, const dwell_timings *request)
{
    json_add_unsigned(json, "id", request->id);
    json_add_string(json, "name", request->name);
    json_add_number(json, "duration_ns", request->duration_ns);
    json_add_number(json, "unaccounted_ns", request->unaccounted_ns);
    json_add_unsigned(json, "dropped_spans", request->dropped_spans);
    json_add_unsigned(json, "dropped_notes", request->dropped_notes);
    json_open(json, "timings", '[');
    for (size_t i = 0; i < request->timing_count; i++) {
        const dwell_timing *timing = request->timings[i];
        json_open(json, NULL, '{');
        json_add_string(json, "name", timing->name);
        json_add_unsigned(json, "count", timing->count);
        json_add_number(json, "total_ns", timing->total_ns);
        json_add_number(json, "self_ns", timing->self_ns);
        json_close(json);
    }
    json_close(json);
}

static void add_notes_json(struct json_writer *json, const dwell_timed_note *const *notes,
                           size_t count)
{
    json_open(json, "notes", '[');
    for (size_t i = 0; i < count; i++) {
        json_open(json, NULL, '{');
        json_add_string(json, "title", notes[i]->title);
        json_add_string(json, "text", notes[i]->text);
        if (notes[i]->cut_bytes)
            json_add_unsigned(json, "cut_bytes", notes[i]->cut_bytes);
        json_close(json);
    }
    json_close(json);
}

void waterfall_add_spans_json(struct json_writer *json, const dwell_timings *request)
{
    add_notes_json(json, request->notes, request->note_count);
    json_open(json, "spans", '[');
    for (size_t i = 0; i < request->span_count; i++) {
        const dwell_timed_span *span = request->spans[i];
        json_open(json, NULL, '{');
        json_add_string(json, "name", span->name);
        json_add_number(json, "start_ns", span->start_ns);
        json_add_number(json, "duration_ns", span->elapsed_ns);
        json_add_number(json, "self_ns", span->self_ns);
        json_add_number(json, "depth", span->depth);
        json_add_number(json, "part", span->part);
        json_add_flag(json, "open", span->is_open);
        add_notes_json(json, span->notes, span->note_count);
        json_close(json);
    }
    json_close(json);
}

void waterfall_add_request_json(struct json_writer *json, const struct recorded_request *facts,
                                const dwell_timings *timings)
{
    waterfall_add_totals_json(json, timings);
    json_add_number(json, "pid", facts->pid);
    json_add_number(json, "tid", facts->tid);
    json_add_number(json, "start_ns", facts->begin_ns);
    json_add_flag(json, "finished", facts->is_finished);
    json_add_flag(json, "may_lack_spans", facts->may_lack_spans);
    waterfall_add_spans_json(json, timings);
}

void waterfall_add_hot_json(struct json_writer *json, const char *key, const struct hot_list *list,
                            const char *value_key)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < list->count; i++) {
        json_open(json, NULL, '{');
        json_add_string(json, "function", list->items[i].name);
        json_add_number(json, value_key, list->items[i].value);
        json_close(json);
    }
    json_close(json);
}
