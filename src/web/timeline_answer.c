/* The tracks of a stretch of time. Slices too narrow to tell apart are sent as one. */
#include <inttypes.h>

#include "base/regex.h"
#include "symbols/demangle.h"
#include "web/timeline_answers.h"

enum {
    CROWD_PIXELS = 3,
    ROWS_OF_A_TRACK = 150,
    /* Enough of the tracks around the chosen one to fill a window, and to scroll a little. */
    ROWS_BEFORE = 100,
    ROWS_AFTER = 150,
    /* In place of a track's position, for an arrow's end. */
    ABOVE = -1,
    BELOW = -2,
    MOST_FLOWS = 300,
};

struct timeline_writer {
    const struct timeline *timeline;
    struct json_writer *out;
    struct time_range range;
    uint32_t request; /* the only one to show, as a slice has it; or 0 */
    bool leaves_out_notes;
    uint32_t first_written; /* a track */
    struct map name_numbers;
    u64_vector names;     /* each with whether it is a symbol */
    struct map positions; /* of the tracks that were written, by index */
};

static uint64_t name_number(struct timeline_writer *writer, const struct slice *slice)
{
    uint64_t name = map_key_pair(slice->name, slice->kind == SLICE_SAMPLE);
    struct map_entry *entry = map_insert(&writer->name_numbers, name);
    if (!entry->number) {
        vector_push(&writer->names, name);
        entry->number = writer->names.count;
    }
    return entry->number - 1;
}

static void write_names(const struct timeline_writer *writer)
{
    json_open(writer->out, "names", '[');
    vector_each (name, &writer->names) {
        const char *text = string_table_get(&writer->timeline->names, (string_id)(*name >> 32));
        AUTO_FREE char *readable = *name & 1 ? demangle(text, DEMANGLE_SHORT) : NULL;
        json_add_string(writer->out, NULL, readable ?: text);
    }
    json_close(writer->out);
}

/* A crowd is named after its middle: for states, in time, as long and short ones take turns. */
static const struct slice *middle_of(const struct slice *first, size_t count)
{
    if (first->kind < SLICE_WAIT)
        return first + count / 2;
    slice_vector crowd = {(struct slice *)first, count};
    int64_t middle_ns = first->begin_ns + (first[count - 1].end_ns - first->begin_ns) / 2;
    return first + LESSER(slices_from(&crowd, middle_ns), count - 1);
}

static void write_slices(struct timeline_writer *writer, const struct slice *first, size_t count)
{
    struct json_writer *out = writer->out;
    const struct slice *last = first + count - 1;
    const struct slice *middle = middle_of(first, count);
    json_open(out, NULL, '[');
    json_add_number(out, NULL, first->begin_ns);
    json_add_number(out, NULL, last->end_ns - first->begin_ns);
    json_add_unsigned(out, NULL, name_number(writer, middle));
    json_add_unsigned(out, NULL, middle->kind);
    json_add_unsigned(out, NULL, count);
    json_add_unsigned(out, NULL,
                      first->request && first->request == last->request
                          ? writer->timeline->requests.items[first->request - 1].id
                          : 0);
    json_add_unsigned(out, NULL, last->is_cut);
    json_close(out);
}

static void write_row(struct timeline_writer *writer, const char *key, const slice_vector *row)
{
    int64_t crowd_ns = (int64_t)(writer->range.pixel_ns * CROWD_PIXELS);
    json_open(writer->out, key, '[');
    for (size_t i = 0, after; i < row->count; i = after) {
        after = vector_upper_bound(row, end_ns, row->items[i].begin_ns + crowd_ns);
        after = GREATER(after, i + 1);
        write_slices(writer, &row->items[i], after - i);
    }
    json_close(writer->out);
}

/* The part of a row that is to be shown. It points into the row, or into `filtered`. */
static slice_vector visible_part(const struct timeline_writer *writer, const slice_vector *row,
                                 slice_vector *filtered)
{
    size_t first = slices_from(row, writer->range.from_ns);
    size_t after = vector_upper_bound(row, begin_ns, writer->range.to_ns);
    slice_vector part = {first < after ? row->items + first : NULL,
                         first < after ? after - first : 0};
    if (!writer->request)
        return part;
    filtered->count = 0;
    vector_each (slice, &part)
        if (slice->request == writer->request || slice->kind >= SLICE_LOST)
            vector_push(filtered, *slice);
    return *filtered;
}

static bool is_shown(const struct timeline_writer *writer, const struct track *track)
{
    if (track->first_ns > writer->range.to_ns || track->last_ns < writer->range.from_ns)
        return false;
    AUTO_VECTOR slice_vector filtered = {0};
    return !writer->request ||
           visible_part(writer, &track->rows.items[ROW_REQUESTS], &filtered).count;
}

static char *title_of(const struct timeline *timeline, const struct track *track)
{
    const char *name = string_table_get(&timeline->names, track->name);
    if (track->goroutine)
        return format_string("goroutine %" PRIu64, track->goroutine);
    return track->pid || track->tid
               ? format_string("%s %u", *name ? name : "thread", track->tid ?: track->pid)
               : copy_string(name);
}

/* Returns its height in rows. A fixed row is shown at every zoom, even where it is empty. */
static size_t write_track(struct timeline_writer *writer, const struct track *track,
                          const char *title)
{
    struct json_writer *out = writer->out;
    AUTO_VECTOR slice_vector filtered = {0};
    json_open(out, NULL, '{');
    json_add_string(out, "title", title);
    json_add_number(out, "id", track - writer->timeline->tracks.items);
    json_add_unsigned(out, "pid", track->pid);
    json_add_unsigned(out, "tid", track->tid);
    json_add_text(out, "function", string_table_text(&writer->timeline->names, track->function));
    slice_vector lost = visible_part(writer, &track->rows.items[ROW_LOST], &filtered);
    write_row(writer, "lost", &lost);
    json_open(out, "rows", '[');
    size_t rows = 0;
    size_t deeper = 0;
    for (size_t index = 0; index < track->rows.count; index++) {
        const slice_vector *row = &track->rows.items[index];
        slice_vector part = visible_part(writer, row, &filtered);
        bool is_always_shown = !writer->request && row->count && index < FIXED_ROWS;
        if (index == ROW_LOST || (index == ROW_MARKS && writer->leaves_out_notes) ||
            !(part.count || is_always_shown))
            continue;
        if (rows == ROWS_OF_A_TRACK) {
            deeper++;
            continue;
        }
        write_row(writer, NULL, &part);
        rows++;
    }
    json_close(out);
    json_add_unsigned(out, "deeper", deeper);
    json_close(out);
    return rows + 1;
}

/* By process. The order is the same at every zoom, so a track keeps its neighbours. */
static int compare_tracks(const void *left, const void *right, void *context)
{
    const struct track *tracks = ((const struct timeline *)context)->tracks.items;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(tracks[a].pid, tracks[b].pid) ?: COMPARE(a, b);
}

static bool is_before(const struct timeline *timeline, uint32_t track, uint32_t other)
{
    return compare_tracks(&track, &other, (void *)timeline) < 0;
}

static void list_tracks(const struct timeline_writer *writer, struct regex *search,
                        u32_vector *shown)
{
    const struct timeline *timeline = writer->timeline;
    vector_each (track, &timeline->tracks) {
        if (!is_shown(writer, track))
            continue;
        AUTO_FREE char *title = search ? title_of(timeline, track) : NULL;
        if (!search || regex_matches(search, text_of(title)))
            vector_push(shown, (uint32_t)(track - timeline->tracks.items));
    }
    vector_sort_with(shown, compare_tracks, (void *)timeline);
}

/* The page names a position when it has scrolled far, and otherwise a track, which may be out of
 * view. */
static size_t find_chosen(const struct timeline *timeline, const u32_vector *shown,
                          struct question *question)
{
    int64_t track = question_number(question, "track", 0, INT32_MAX, 0);
    size_t position = 0;
    while ((size_t)track < timeline->tracks.count && position < shown->count &&
           is_before(timeline, shown->items[position], (uint32_t)track))
        position++;
    position = (size_t)question_number(question, "position", 0, INT32_MAX, (int64_t)position);
    return LESSER(position, GREATER(shown->count, 1) - 1);
}

static size_t most_rows_of(const struct track *track)
{
    size_t rows = 1;
    vector_each (row, &track->rows)
        rows += row->count > 0;
    return rows;
}

static void write_tracks(struct timeline_writer *writer, struct regex *search,
                         struct question *question)
{
    const struct timeline *timeline = writer->timeline;
    const struct track *tracks = timeline->tracks.items;
    AUTO_VECTOR u32_vector shown = {0};
    list_tracks(writer, search, &shown);
    size_t chosen = find_chosen(timeline, &shown, question), first = chosen;
    for (size_t rows = 0; shown.count && first && rows < ROWS_BEFORE;)
        rows += most_rows_of(&tracks[shown.items[--first]]);
    writer->first_written = shown.count ? shown.items[first] : 0;
    json_open(writer->out, "tracks", '[');
    for (size_t i = first, rows = 0; i < shown.count && rows < ROWS_AFTER; i++) {
        const struct track *track = &tracks[shown.items[i]];
        AUTO_FREE char *title = title_of(timeline, track);
        map_insert(&writer->positions, shown.items[i])->number = i - first;
        size_t height = write_track(writer, track, title);
        rows += i > chosen ? height : 0;
    }
    json_close(writer->out);
    json_add_unsigned(writer->out, "track_count", shown.count);
    json_add_unsigned(writer->out, "first", first);
    json_add_unsigned(writer->out, "chosen", chosen);
}

static int64_t position_of(const struct timeline_writer *writer, uint32_t track)
{
    const struct map_entry *written = map_find(&writer->positions, track);
    return written                                                     ? (int64_t)written->number
           : is_before(writer->timeline, track, writer->first_written) ? ABOVE
                                                                       : BELOW;
}

static void write_flow(const struct timeline_writer *writer, const struct flow_arrow *flow)
{
    int64_t from = position_of(writer, flow->from.track), to = position_of(writer, flow->to.track);
    if (from < 0 && to < 0)
        return;
    json_open(writer->out, NULL, '[');
    json_add_number(writer->out, NULL, from);
    json_add_number(writer->out, NULL, flow->from.time_ns);
    json_add_number(writer->out, NULL, to);
    json_add_number(writer->out, NULL, flow->to.time_ns);
    json_close(writer->out);
}

/* Those that start or end in the range. */
static void write_flows(const struct timeline_writer *writer)
{
    const struct timeline *timeline = writer->timeline;
    struct time_range range = writer->range;
    size_t starting =
        vector_upper_bound(&timeline->flows_by_start, from.time_ns, range.from_ns - 1);
    size_t after_starting =
        vector_upper_bound(&timeline->flows_by_start, from.time_ns, range.to_ns);
    size_t ending = vector_upper_bound(&timeline->flows_by_end, to.time_ns, range.from_ns - 1);
    size_t after_ending = vector_upper_bound(&timeline->flows_by_end, to.time_ns, range.to_ns);
    size_t count = GREATER(after_starting - starting, after_ending - ending);
    json_add_unsigned(writer->out, "hidden_flows", count > MOST_FLOWS ? count : 0);
    json_open(writer->out, "flows", '[');
    for (; count <= MOST_FLOWS && starting < after_starting; starting++)
        write_flow(writer, &timeline->flows_by_start.items[starting]);
    for (; count <= MOST_FLOWS && ending < after_ending; ending++)
        if (timeline->flows_by_end.items[ending].from.time_ns < range.from_ns)
            write_flow(writer, &timeline->flows_by_end.items[ending]);
    json_close(writer->out);
}

struct error *answer_timeline(const struct opened_recording *recording, struct question *question)
{
    const struct timeline *timeline = &recording->timeline;
    int64_t id = question_number(question, "request", 1, INT64_MAX, 0);
    const struct map_entry *number = id ? map_find(&timeline->request_numbers, (uint64_t)id) : NULL;
    if (id && !number)
        return error_new("there is no request %" PRId64, id);
    const struct timed_request *request =
        number ? &timeline->requests.items[number->number - 1] : NULL;
    int64_t first_ns = request ? request->begin_ns : timeline->first_ns;
    int64_t last_ns =
        GREATER(request ? first_ns + request->duration_ns : timeline->last_ns, first_ns + 1);
    struct time_range range = {
        question_number(question, "start", -FARTHEST_NS, FARTHEST_NS, first_ns)};
    range.to_ns = question_number(question, "end", range.from_ns + 1, FARTHEST_NS,
                                  GREATER(last_ns, range.from_ns + 1));
    range.pixel_ns = (double)(range.to_ns - range.from_ns) /
                     (double)question_number(question, "width", 100, WIDEST_CANVAS, USUAL_CANVAS);
    TRY(TAKE(question->error));
    AUTO_REGEX struct regex *search = NULL;
    TRY(error_wrap(regex_create(question_text(question, "tracks", NULL), &search), "tracks"));

    struct json_writer *out = question->out;
    struct timeline_writer writer = {.timeline = timeline,
                                     .out = out,
                                     .range = range,
                                     .leaves_out_notes = question->leaves_out_notes,
                                     .request = number ? (uint32_t)number->number : 0};
    json_add_number(out, "first_ns", first_ns);
    json_add_number(out, "last_ns", last_ns);
    json_add_number(out, "start", range.from_ns);
    json_add_number(out, "end", range.to_ns);
    json_add_unsigned(out, "events", timeline->findings.events);
    write_tracks(&writer, search, question);
    write_flows(&writer);
    write_names(&writer);
    write_metric_charts(&timeline->metrics, question, range);
    if (timeline->too_deep)
        warnings_add(&question->notices,
                     "%" PRIu64
                     " spans and calls are not drawn: more than %d were open on a thread",
                     timeline->too_deep, MAX_ROWS);
    map_deinit(&writer.name_numbers);
    vector_free(&writer.names);
    map_deinit(&writer.positions);
    return regex_check(search);
}
