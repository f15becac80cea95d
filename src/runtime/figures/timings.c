#include "runtime/figures/timings.h"

#include <stdlib.h>
#include <string.h>

struct layout {
    dwell_timings *request;
    dwell_timed_span *spans;
    dwell_timed_span **by_start;
    dwell_timed_span **by_name;
    dwell_timing *timings;
    const dwell_timing **timing_list;
    dwell_timed_note *notes;
    const dwell_timed_note **note_list;
    char *text;
};

static size_t text_size(const struct timings_sketch *sketch)
{
    size_t size = strlen(sketch->request.name) + 1;
    for (size_t i = 0; i < sketch->span_count; i++)
        size += strlen(sketch->spans[i].name) + 1;
    for (size_t i = 0; i < sketch->note_count; i++)
        size += strlen(sketch->notes[i].note.title) + strlen(sketch->notes[i].note.text) + 2;
    return size;
}

static bool allocate(struct layout *layout, const struct timings_sketch *sketch)
{
    size_t spans = sketch->span_count;
    size_t notes = sketch->note_count;
    layout->request =
        malloc(sizeof(dwell_timings) +
               spans * (sizeof(dwell_timed_span) + sizeof(dwell_timing) + 3 * sizeof(void *)) +
               notes * (sizeof(dwell_timed_note) + sizeof(void *)) + text_size(sketch));
    if (!layout->request)
        return false;
    layout->spans = (void *)(layout->request + 1);
    layout->by_start = (void *)(layout->spans + spans);
    layout->by_name = layout->by_start + spans;
    layout->timings = (void *)(layout->by_name + spans);
    layout->timing_list = (void *)(layout->timings + spans);
    layout->notes = (void *)(layout->timing_list + spans);
    layout->note_list = (void *)(layout->notes + notes);
    layout->text = (void *)(layout->note_list + notes);
    return true;
}

static const char *copy_text(struct layout *layout, const char *text)
{
    const char *copy = layout->text;
    layout->text = stpcpy(layout->text, text) + 1;
    return copy;
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

static void copy_spans(struct layout *layout, const struct timings_sketch *sketch)
{
    for (size_t i = 0; i < sketch->span_count; i++) {
        dwell_timed_span *span = layout->by_start[i] = &layout->spans[i];
        *span = sketch->spans[i];
        span->name = copy_text(layout, span->name);
        span->start_ns = clamp(span->start_ns, 0, layout->request->duration_ns);
        span->end_ns = clamp(span->end_ns, span->start_ns, layout->request->duration_ns);
        span->elapsed_ns = span->end_ns - span->start_ns;
        span->self_ns = 0;
        span->note_count = 0;
    }
}

static size_t *note_count_of(struct layout *layout, size_t span)
{
    return span == NO_SPAN ? &layout->request->note_count : &layout->spans[span].note_count;
}

static void copy_notes(struct layout *layout, const struct timings_sketch *sketch)
{
    for (size_t i = 0; i < sketch->note_count; i++)
        ++*note_count_of(layout, sketch->notes[i].span);
    const dwell_timed_note **next = layout->note_list;
    for (size_t i = 0; i < sketch->span_count; i++) {
        layout->spans[i].notes = next;
        next += layout->spans[i].note_count;
        layout->spans[i].note_count = 0;
    }
    layout->request->notes = next;
    layout->request->note_count = 0;
    for (size_t i = 0; i < sketch->note_count; i++) {
        const struct note_sketch *source = &sketch->notes[i];
        dwell_timed_note *note = &layout->notes[i];
        *note = source->note;
        note->title = copy_text(layout, note->title);
        note->text = copy_text(layout, note->text);
        const dwell_timed_note *const *list =
            source->span == NO_SPAN ? layout->request->notes : layout->spans[source->span].notes;
        ((const dwell_timed_note **)list)[(*note_count_of(layout, source->span))++] = note;
    }
}

static int compare_starts(const void *left, const void *right)
{
    const dwell_timed_span *a = *(const dwell_timed_span *const *)left;
    const dwell_timed_span *b = *(const dwell_timed_span *const *)right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a > b) - (a < b);
}

static int compare_names(const void *left, const void *right)
{
    const dwell_timed_span *a = *(const dwell_timed_span *const *)left;
    const dwell_timed_span *b = *(const dwell_timed_span *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : compare_starts(left, right);
}

static int compare_parts(const void *left, const void *right)
{
    const dwell_timed_span *a = *(const dwell_timed_span *const *)left;
    const dwell_timed_span *b = *(const dwell_timed_span *const *)right;
    return a->part != b->part ? (a->part < b->part ? -1 : 1) : compare_starts(left, right);
}

/* Each moment goes to the open span that started last, so none is counted twice. */
static void share_out_time(struct layout *layout)
{
    dwell_timings *request = layout->request;
    dwell_timed_span **open = layout->by_name; /* not yet in use */
    size_t depth = 0;
    int64_t now = 0;
    for (size_t i = 0; i <= request->span_count; i++) {
        int64_t until =
            i < request->span_count ? layout->by_start[i]->start_ns : request->duration_ns;
        for (; depth && now < until; depth -= open[depth - 1]->end_ns <= now) {
            int64_t share = clamp(open[depth - 1]->end_ns, now, until) - now;
            open[depth - 1]->self_ns += share;
            now += share;
        }
        request->unaccounted_ns += until - now;
        now = until;
        if (i < request->span_count)
            open[depth++] = layout->by_start[i];
    }
}

/* A request's parts run in parallel, so their times add up. Within a part, overlaps count once. */
static void sum_up(dwell_timing *timing, dwell_timed_span **spans)
{
    qsort(spans, timing->count, sizeof *spans, compare_parts);
    int64_t covered_to = 0;
    for (size_t i = 0; i < timing->count; i++) {
        const dwell_timed_span *span = spans[i];
        if (i && span->part != spans[i - 1]->part)
            covered_to = 0;
        int64_t added = span->end_ns - clamp(covered_to, span->start_ns, span->end_ns);
        if (__builtin_add_overflow(timing->total_ns, added, &timing->total_ns))
            timing->total_ns = INT64_MAX;
        covered_to = covered_to > span->end_ns ? covered_to : span->end_ns;
        timing->self_ns += span->self_ns;
    }
    qsort(spans, timing->count, sizeof *spans, compare_starts);
}

static void group_by_name(struct layout *layout)
{
    dwell_timings *request = layout->request;
    dwell_timed_span **spans = layout->by_name;
    memcpy(spans, layout->by_start, request->span_count * sizeof *spans);
    qsort(spans, request->span_count, sizeof *spans, compare_names);
    for (size_t first = 0, end = 0; first < request->span_count; first = end) {
        while (end < request->span_count && strcmp(spans[end]->name, spans[first]->name) == 0)
            end++;
        dwell_timing *timing = &layout->timings[request->timing_count];
        *timing = (dwell_timing){
            .name = spans[first]->name, .count = end - first, .spans = (void *)(spans + first)};
        sum_up(timing, spans + first);
        layout->timing_list[request->timing_count++] = timing;
    }
}

dwell_timings *timings_create(const struct timings_sketch *sketch)
{
    struct layout layout;
    if (!allocate(&layout, sketch))
        return NULL;
    *layout.request = (dwell_timings){
        .id = sketch->request.id,
        .name = copy_text(&layout, sketch->request.name),
        .duration_ns = clamp(sketch->request.duration_ns, 0, INT64_MAX),
        .timings = layout.timing_list,
        .span_count = sketch->span_count,
        .spans = (void *)layout.by_start,
        .dropped_spans = sketch->request.dropped_spans,
        .dropped_notes = sketch->request.dropped_notes,
    };
    copy_spans(&layout, sketch);
    copy_notes(&layout, sketch);
    qsort(layout.by_start, sketch->span_count, sizeof *layout.by_start, compare_starts);
    share_out_time(&layout);
    group_by_name(&layout);
    return layout.request;
}
