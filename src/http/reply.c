#include "http/reply.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Of encoded text, when the whole does not fit. */
    SHORT_NAME = 64,
    SHORT_NOTE = 160,
    NOTES_KEPT = 3,
    SPANS_WORTH_MORE_THAN_NOTES = 8,
};

/* Past its room it only counts. */
struct sink {
    char *start;
    size_t room;
    size_t length;
};

/* How much of a profile is written. */
struct extent {
    size_t name_length;
    size_t note_length;
    size_t notes;   /* of each span */
    size_t timings; /* those with the most self time */
    size_t spans;   /* the longest */
};

struct reply_ranking {
    const dwell_timings *request;
    size_t *timing_ranks; /* by index */
    size_t *span_ranks;
    size_t *timing_order; /* indexes, by rank */
};

__attribute__((format(printf, 2, 3))) static void put(struct sink *sink, const char *format, ...)
{
    if (sink->length >= sink->room)
        return;
    va_list arguments;
    va_start(arguments, format);
    sink->length +=
        (size_t)vsnprintf(sink->start + sink->length, sink->room - sink->length, format, arguments);
    va_end(arguments);
}

static bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && !strchr("%\"\\", byte);
}

/* Writes it in quotes, in at most `limit` characters. Returns how many bytes are left out. */
static size_t put_text(struct sink *sink, const char *text, size_t limit)
{
    size_t kept = 0;
    for (size_t width = 0; text[kept] && (width += is_plain(text[kept]) ? 1 : 3) <= limit;)
        kept++;
    while (kept && (text[kept] & 0xc0) == 0x80)
        kept--;
    put(sink, "\"");
    for (size_t i = 0; i < kept && sink->length < sink->room; i++)
        put(sink, is_plain(text[i]) ? "%c" : "%%%02X", (unsigned char)text[i]);
    put(sink, "\"");
    return strlen(text + kept);
}

/* Returns how many it wrote. */
static size_t put_notes(struct sink *sink, const dwell_timed_note *const *notes, size_t count,
                        const struct extent *extent)
{
    count = count < extent->notes ? count : extent->notes;
    put(sink, "[");
    for (size_t i = 0; i < count && sink->length < sink->room; i++) {
        put(sink, i ? ",[" : "[");
        put_text(sink, notes[i]->title, extent->name_length);
        put(sink, ",");
        size_t cut = put_text(sink, notes[i]->text, extent->note_length);
        put(sink, ",%" PRIu64 "]", notes[i]->cut_bytes + cut);
    }
    put(sink, "]");
    return count;
}

static void put_timing(struct sink *sink, const dwell_timing *timing, bool is_first,
                       const struct extent *extent)
{
    put(sink, is_first ? "[" : ",[");
    put_text(sink, timing->name, extent->name_length);
    put(sink, ",%" PRIu64 ",%" PRId64 ",%" PRId64 "]", timing->count, timing->total_ns,
        timing->self_ns);
}

static void put_timings(struct sink *sink, const struct reply_ranking *ranking,
                        const struct extent *extent)
{
    dwell_timing other = {"(other)"};
    size_t written = 0;
    put(sink, "\"timings\":[");
    for (size_t i = 0; i < ranking->request->timing_count; i++) {
        const dwell_timing *timing = ranking->request->timings[i];
        if (ranking->timing_ranks[i] < extent->timings) {
            put_timing(sink, timing, !written++, extent);
        } else {
            other.count += timing->count;
            other.total_ns += timing->total_ns;
            other.self_ns += timing->self_ns;
        }
    }
    if (other.count)
        put_timing(sink, &other, !written, extent);
    put(sink, "]");
}

/* The row that has the span's name, or else the last one. */
static size_t row_of(const struct reply_ranking *ranking, const dwell_timed_span *span,
                     const struct extent *extent)
{
    size_t row = 0;
    for (size_t i = 0; i < ranking->request->timing_count; i++) {
        if (ranking->timing_ranks[i] >= extent->timings)
            continue;
        if (strcmp(ranking->request->timings[i]->name, span->name) == 0)
            break;
        row++;
    }
    return row;
}

static bool fits(struct sink sink, const struct reply_ranking *ranking, const struct extent *extent)
{
    const dwell_timings *request = ranking->request;
    put(&sink, "{\"v\":1,\"id\":%" PRIu64 ",\"name\":", request->id);
    put_text(&sink, request->name, extent->name_length);
    put(&sink, ",\"ns\":%" PRId64 ",\"unaccounted\":%" PRId64 ",", request->duration_ns,
        request->unaccounted_ns);
    put_timings(&sink, ranking, extent);
    put(&sink, ",\"spans\":[");
    size_t written = 0;
    uint64_t cut_notes = request->dropped_notes + request->note_count;
    for (size_t i = 0; i < request->span_count && sink.length < sink.room; i++) {
        const dwell_timed_span *span = request->spans[i];
        cut_notes += span->note_count;
        if (ranking->span_ranks[i] >= extent->spans)
            continue;
        put(&sink, "%s[%zu,%" PRId64 ",%" PRId64 ",%" PRId64 ",%u,%u,%d,", written++ ? "," : "",
            row_of(ranking, span, extent), span->start_ns, span->elapsed_ns, span->self_ns,
            span->depth, span->part, span->is_open);
        cut_notes -= put_notes(&sink, span->notes, span->note_count, extent);
        put(&sink, "]");
    }
    put(&sink, "],\"notes\":");
    cut_notes -= put_notes(&sink, request->notes, request->note_count, extent);
    put(&sink,
        ",\"cut\":{\"timings\":%zu,\"spans\":%zu,\"notes\":%" PRIu64 "},\"dropped\":%" PRIu64 "}",
        request->timing_count - extent->timings, request->span_count - written, cut_notes,
        request->dropped_spans);
    return sink.length < sink.room;
}

static int by_self_time(const void *left, const void *right, void *context)
{
    const dwell_timings *request = context;
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    int64_t difference = request->timings[b]->self_ns - request->timings[a]->self_ns;
    return difference ? (difference > 0) - (difference < 0) : (a > b) - (a < b);
}

static int by_elapsed_time(const void *left, const void *right, void *context)
{
    const dwell_timings *request = context;
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    int64_t difference = request->spans[b]->elapsed_ns - request->spans[a]->elapsed_ns;
    return difference ? (difference > 0) - (difference < 0) : (a > b) - (a < b);
}

static void rank(const dwell_timings *request, size_t count, size_t *order, size_t *ranks,
                 int (*compare)(const void *, const void *, void *))
{
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare, (void *)request);
    for (size_t i = 0; i < count; i++)
        ranks[order[i]] = i;
}

/* Free `timing_order` afterwards. */
static bool ranking_init(struct reply_ranking *ranking, const dwell_timings *request)
{
    size_t count = request->span_count; /* there are no more timings than that */
    size_t *numbers = malloc((3 * count + 1) * sizeof *numbers);
    if (!numbers)
        return false;
    *ranking = (struct reply_ranking){.request = request,
                                      .timing_ranks = numbers + count,
                                      .span_ranks = numbers + 2 * count,
                                      .timing_order = numbers};
    rank(request, count, numbers, ranking->span_ranks, by_elapsed_time);
    rank(request, request->timing_count, numbers, ranking->timing_ranks, by_self_time);
    return true;
}

/* Sets the one field of the extent to the most that fits, up to `most`, or else to 0. */
static void fit_most(struct sink sink, const struct reply_ranking *ranking, struct extent *extent,
                     size_t *field, size_t most)
{
    size_t least = 0;
    while (least < most) {
        *field = most - (most - least) / 2;
        if (fits(sink, ranking, extent))
            least = *field;
        else
            most = *field - 1;
    }
    *field = least;
}

static void shorten(struct sink sink, const struct reply_ranking *ranking, struct extent *extent)
{
    const dwell_timings *request = ranking->request;
    *extent = (struct extent){SHORT_NAME};
    struct sink for_totals = sink;
    for_totals.room = sink.room / 3 * 2;
    fit_most(for_totals, ranking, extent, &extent->timings, request->timing_count);
    size_t wanted = request->span_count < SPANS_WORTH_MORE_THAN_NOTES ? request->span_count
                                                                      : SPANS_WORTH_MORE_THAN_NOTES;
    extent->note_length = SHORT_NOTE;
    for (extent->notes = NOTES_KEPT;; extent->notes--, extent->note_length /= 2) {
        fit_most(sink, ranking, extent, &extent->spans, request->span_count);
        if (!extent->notes || (extent->spans >= wanted && fits(sink, ranking, extent)))
            break;
    }
    fit_most(sink, ranking, extent, &extent->timings, request->timing_count);
    fit_most(sink, ranking, extent, &extent->note_length, sink.room);
    fit_most(sink, ranking, extent, &extent->notes, sink.room);
}

bool reply_write_profile(const dwell_timings *timings, char *out, size_t room)
{
    struct reply_ranking ranking;
    if (!ranking_init(&ranking, timings))
        return false;
    struct sink sink = {.start = out, .room = room, .length = 0};
    struct extent extent = {.name_length = room,
                            .note_length = room,
                            .notes = room,
                            .timings = timings->timing_count,
                            .spans = timings->span_count};
    if (!fits(sink, &ranking, &extent))
        shorten(sink, &ranking, &extent);
    bool is_written = fits(sink, &ranking, &extent);
    free(ranking.timing_order);
    return is_written;
}

/* In whole microseconds, as "%f" would follow the program's locale. */
static void put_metric(struct sink *sink, const char *name, int64_t time_ns)
{
    put(sink, "%s%s", sink->length ? ", " : "", *name ? "" : "_");
    for (size_t i = 0; name[i] && i < SHORT_NAME; i++) {
        char letter = (char)(name[i] | 0x20);
        bool is_token = (letter >= 'a' && letter <= 'z') || strchr("0123456789-_.", name[i]);
        put(sink, "%c", is_token ? name[i] : '_');
    }
    put(sink, ";dur=%" PRId64 ".%03" PRId64, time_ns / 1000000, time_ns / 1000 % 1000);
}

bool reply_write_server_timing(const dwell_timings *timings, char *out, size_t room)
{
    struct reply_ranking ranking;
    if (!ranking_init(&ranking, timings))
        return false;
    struct sink sink = {.start = out, .room = room, .length = 0};
    put_metric(&sink, "total", timings->duration_ns);
    put_metric(&sink, "unaccounted", timings->unaccounted_ns);
    for (size_t i = 0; i < timings->timing_count && sink.length < room; i++) {
        const dwell_timing *timing = timings->timings[ranking.timing_order[i]];
        size_t before = sink.length;
        put_metric(&sink, timing->name, timing->total_ns);
        if (sink.length >= room)
            out[before] = '\0';
    }
    free(ranking.timing_order);
    return true;
}
