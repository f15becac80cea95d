#include <dwell.h>

#include "base/json.h"
#include "base/map.h"
#include "export/export.h"
#include "profile/formats/parse.h"
#include "profile/names.h"

/* The format wants each thread's events together, so they are gathered first, a few bytes each. */
struct thread_profile {
    char *title;
    struct buffer
        steps; /* pairs of varints: a frame, doubled and 1 added to close it; time passed */
    int64_t first_ns;
    int64_t last_ns;
    VECTOR(struct open_frame {
        uint64_t sequence; /* of the event that opened it */
        string_id frame;
        int64_t lost_at_ns; /* INT64_MAX unless its end is known to have been lost */
    }) open;
    int64_t next_loss_ns; /* no open frame's is earlier */
    size_t open_spans;    /* that can end in any order */
    u32_vector free_lanes;
};

struct speedscope_writer {
    const struct export_job *job;
    struct json_writer *out;
    struct string_table frames; /* a frame's index is its id less one */
    VECTOR(struct thread_profile) tracks;
    /*
     * A thread with hundreds of connections has as many spans open, which end in any order. Those
     * past MAX_SHARING_SPANS each get a lane: a track that holds one span at a time.
     */
    VECTOR(struct thread_profile) lanes;
    struct map lanes_of_spans;
    bool uses_lanes; /* only if sharing has proved too costly: deep spans may well nest */
    size_t profile_count;
    uint64_t spare_reopenings;
    /*
     * That a span's end was lost is known only when the recording ends, and steps cannot go back in
     * time. So if there are any such, the events are read again with this map of when each ended.
     */
    struct map lost_ends;
    bool knows_lost_ends;
};

enum {
    MAX_SHARING_SPANS = 16,
    REOPENINGS_PER_SPAN = 2 * MAX_SHARING_SPANS,
    FREE_REOPENINGS = 1 << 12,
    LAST_FREE_REOPENINGS = 1 << 24, /* with lanes, for spans that end below deep calls */
};

static string_id frame_for(struct speedscope_writer *writer, struct text name)
{
    return string_table_add(&writer->frames, name.length ? name : TEXT("(unnamed)"));
}

static void add_step(struct thread_profile *track, string_id frame, bool closes, int64_t time_ns)
{
    if (!track->steps.count)
        track->first_ns = track->last_ns = time_ns;
    time_ns = GREATER(time_ns, track->last_ns);
    buffer_add_varint(&track->steps, (uint64_t)frame * 2 + closes);
    buffer_add_varint(&track->steps, (uint64_t)(time_ns - track->last_ns));
    track->last_ns = time_ns;
}

/* Frames must nest, so those inside one that ends first are closed, and then opened again. */
static void close_frame(struct speedscope_writer *writer, const struct trace_thread *thread,
                        uint64_t sequence, int64_t time_ns)
{
    struct thread_profile *track = &writer->tracks.items[thread->index];
    if (!writer->spare_reopenings)
        return;
    size_t at = track->open.count;
    do
        add_step(track, track->open.items[--at].frame, true, time_ns);
    while (track->open.items[at].sequence != sequence);
    track->open.count--;
    writer->spare_reopenings -= LESSER(writer->spare_reopenings, track->open.count - at);
    for (; at < track->open.count; at++) {
        track->open.items[at] = track->open.items[at + 1];
        add_step(track, track->open.items[at].frame, false, time_ns);
    }
}

static void close_lost_frames(struct speedscope_writer *writer, const struct trace_thread *thread,
                              int64_t now_ns)
{
    struct thread_profile *track = &writer->tracks.items[thread->index];
    if (!writer->knows_lost_ends || now_ns < track->next_loss_ns)
        return;
    track->next_loss_ns = INT64_MAX;
    writer->spare_reopenings -= LESSER(writer->spare_reopenings, track->open.count);
    for (size_t i = track->open.count; i-- && writer->spare_reopenings;) {
        struct open_frame open = track->open.items[i];
        if (open.lost_at_ns <= now_ns && open.lost_at_ns != INT64_MAX)
            close_frame(writer, thread, open.sequence, open.lost_at_ns);
        else
            track->next_loss_ns = LESSER(track->next_loss_ns, open.lost_at_ns);
    }
}

static void open_in_lane(struct speedscope_writer *writer, struct thread_profile *track,
                         const struct trace_event *event)
{
    if (!track->free_lanes.count) {
        vector_push(&track->free_lanes, (uint32_t)writer->lanes.count);
        vector_push(&writer->lanes, {.title = format_string("%s, lane %zu", track->title,
                                                            writer->lanes.count + 1)});
    }
    uint32_t lane = track->free_lanes.items[--track->free_lanes.count];
    map_insert(&writer->lanes_of_spans, (uintptr_t)event->span)->number = lane;
    add_step(&writer->lanes.items[lane], frame_for(writer, event->name->text), false,
             event->time_ns);
}

/* False if the span has no lane. */
static bool close_in_lane(struct speedscope_writer *writer, const struct trace_span *span)
{
    const struct map_entry *lane = map_find(&writer->lanes_of_spans, (uintptr_t)span);
    if (!lane)
        return false;
    add_step(&writer->lanes.items[lane->number], frame_for(writer, span->name->text), true,
             span->end_ns);
    vector_push(&writer->tracks.items[span->thread->index].free_lanes, (uint32_t)lane->number);
    map_remove(&writer->lanes_of_spans, (uintptr_t)span);
    return true;
}

static bool open_frame(void *context, const struct trace_event *event)
{
    struct speedscope_writer *writer = context;
    const struct trace_thread *thread = event->thread;
    if (thread->index < writer->tracks.count)
        close_lost_frames(writer, thread, event->time_ns);
    if (!event->call && !trace_event_opens_span(event))
        return true;
    while (writer->tracks.count <= thread->index)
        vector_push(&writer->tracks, {0});
    struct thread_profile *track = &writer->tracks.items[thread->index];
    if (!track->title)
        track->title = thread->goroutine
                           ? format_string("goroutines (track %zu)", thread->index + 1)
                           : format_string("%s (thread %u)", thread->name, thread->tid);
    bool ends_in_any_order = !event->call && event->span->id;
    if (ends_in_any_order && writer->uses_lanes && track->open_spans == MAX_SHARING_SPANS) {
        open_in_lane(writer, track, event);
        return true;
    }
    track->open_spans += ends_in_any_order;
    const struct map_entry *lost =
        event->call ? NULL
                    : map_find(&writer->lost_ends, hash_pair(thread->index, event->sequence));
    vector_push(&track->open,
                {.sequence = event->sequence,
                 .frame = frame_for(writer, (event->call ? event->call->name : event->name)->text),
                 .lost_at_ns = lost ? (int64_t)lost->number : INT64_MAX});
    track->next_loss_ns = LESSER(track->next_loss_ns, vector_last(&track->open).lost_at_ns);
    add_step(track, vector_last(&track->open).frame, false, event->time_ns);
    writer->spare_reopenings += writer->spare_reopenings ? REOPENINGS_PER_SPAN : 0;
    return writer->spare_reopenings;
}

static void close_span(void *context, const struct trace_span *span)
{
    struct speedscope_writer *writer = context;
    if (close_in_lane(writer, span))
        return;
    if (span->id && span->thread->index < writer->tracks.count)
        writer->tracks.items[span->thread->index].open_spans--;
    bool is_told_late =
        span->has_loss && span->ending == SPAN_END_LOST && span->end_ns != INT64_MAX;
    if (is_told_late && writer->knows_lost_ends) {
        close_lost_frames(writer, span->thread, span->end_ns);
        return;
    }
    if (is_told_late)
        map_insert(&writer->lost_ends, hash_pair(span->thread->index, span->sequence))->number =
            (uint64_t)span->end_ns;
    close_frame(writer, span->thread, span->sequence, span->end_ns);
}

static void close_call(void *writer, const struct trace_call *call)
{
    if (!call->is_off_stack && !call->is_earlier)
        close_frame(writer, call->thread, call->sequence, call->end_ns);
}

static void begin_profile(struct speedscope_writer *writer, const char *type, const char *name,
                          const char *unit, int64_t start, int64_t end)
{
    struct json_writer *out = writer->out;
    writer->profile_count++;
    json_break_line(out);
    json_open(out, NULL, '{');
    json_add_string(out, "type", type);
    json_add_string(out, "name", name);
    json_add_string(out, "unit", unit);
    json_add_number(out, "startValue", start);
    json_add_number(out, "endValue", end);
}

static void write_track(struct speedscope_writer *writer, const struct thread_profile *track)
{
    struct json_writer *out = writer->out;
    int64_t time_ns = export_time(writer->job, track->first_ns);
    begin_profile(writer, "evented", track->title, "nanoseconds", time_ns,
                  export_time(writer->job, track->last_ns));
    json_open(out, "events", '[');
    for (struct cursor steps = cursor_over(track->steps.items, track->steps.count);
         cursor_left(&steps);) {
        uint64_t step = cursor_varint(&steps);
        time_ns += (int64_t)cursor_varint(&steps);
        json_open(out, NULL, '{');
        output_flow(writer->job->output);
        json_add_string(out, "type", step % 2 ? "C" : "O");
        json_add_unsigned(out, "frame", step / 2 - 1);
        json_add_number(out, "at", time_ns);
        json_close(out);
    }
    json_close(out);
    json_close(out);
}

static void write_stack(struct speedscope_writer *writer, const struct profile *profile,
                        const struct sample *sample)
{
    json_open(writer->out, NULL, '[');
    output_flow(writer->job->output);
    for (uint32_t depth = sample->depth; depth--;) {
        const struct location *location =
            &profile->locations.items[sample_frames(profile, sample)[depth]];
        for (uint32_t line = location->line_count; line--;) {
            string_id name = line_function(profile, &location_lines(profile, location)[line])->name;
            json_add_unsigned(writer->out, NULL,
                              frame_for(writer, profile_text(profile, name)) - 1);
        }
    }
    json_close(writer->out);
}

static void write_samples(struct speedscope_writer *writer, const struct profile *profile,
                          size_t type)
{
    const char *unit = profile_string(profile, profile->sample_types.items[type].unit);
    int64_t total = 0;
    vector_each (sample, &profile->samples)
        total += GREATER(sample_values(profile, sample)[type], 0);
    if (!total || strcmp(unit, "count") == 0)
        return;
    begin_profile(writer, "sampled",
                  profile_string(profile, profile->sample_types.items[type].type), unit, 0, total);
    json_open(writer->out, "samples", '[');
    vector_each (sample, &profile->samples)
        if (sample_values(profile, sample)[type] > 0)
            write_stack(writer, profile, sample);
    json_close(writer->out);
    json_open(writer->out, "weights", '[');
    vector_each (sample, &profile->samples)
        if (sample_values(profile, sample)[type] > 0)
            json_add_number(writer->out, NULL, sample_values(profile, sample)[type]);
    json_close(writer->out);
    json_close(writer->out);
}

static void thread_profile_deinit(struct thread_profile *track)
{
    free(track->title);
    buffer_deinit(&track->steps);
    vector_free(&track->open);
    vector_free(&track->free_lanes);
}

static void free_tracks(struct speedscope_writer *writer)
{
    vector_each (track, &writer->tracks)
        thread_profile_deinit(track);
    vector_each (lane, &writer->lanes)
        thread_profile_deinit(lane);
    vector_free(&writer->tracks);
    vector_free(&writer->lanes);
    map_deinit(&writer->lanes_of_spans);
}

/* It leaves no reopenings to spare if it gave up. */
static struct error *read_events(struct speedscope_writer *writer)
{
    free_tracks(writer);
    writer->spare_reopenings = writer->uses_lanes ? LAST_FREE_REOPENINGS : FREE_REOPENINGS;
    return trace_replay(writer->job->input, &(struct trace_visitor){.on_event = open_frame,
                                                                    .on_span = close_span,
                                                                    .context = writer,
                                                                    .on_call = close_call});
}

static struct error *gather_tracks(struct speedscope_writer *writer)
{
    for (;; writer->uses_lanes = true) {
        map_deinit(&writer->lost_ends);
        writer->knows_lost_ends = false;
        TRY(read_events(writer));
        writer->knows_lost_ends = writer->lost_ends.count && writer->spare_reopenings;
        TRY(writer->knows_lost_ends ? read_events(writer) : NULL);
        if (writer->spare_reopenings || writer->uses_lanes)
            return NULL;
    }
}

static struct error *write_file(struct speedscope_writer *writer)
{
    const struct export_job *job = writer->job;
    struct json_writer *out = writer->out;
    TRY(gather_tracks(writer));
    if (!writer->spare_reopenings)
        return error_new("too many of its spans overlap without nesting for speedscope to draw; "
                         "--format chrome can");
    AUTO_PROFILE struct profile profile = {0};
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    TRY(profile_parse(&profile, job->input->bytes,
                      &(struct parse_options){.late_names.is_wanted = true}, &said_before));
    profile_demangle(&profile, DEMANGLE_SHORT, false);

    json_open(out, NULL, '{');
    json_add_string(out, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_add_string(out, "exporter", "dwell " DWELL_VERSION);
    json_add_string(out, "name", job->name);
    json_open(out, "profiles", '[');
    vector_each (track, &writer->tracks)
        if (track->steps.count)
            write_track(writer, track);
    vector_each (lane, &writer->lanes)
        write_track(writer, lane);
    for (size_t type = 0; type < profile.sample_types.count; type++)
        write_samples(writer, &profile, type);
    if (!writer->profile_count)
        return error_new("it has neither spans nor samples");
    json_close(out);
    json_break_line(out);
    json_open(out, "shared", '{');
    json_open(out, "frames", '[');
    vector_each (name, &writer->frames.strings) {
        json_open(out, NULL, '{');
        json_add_text(out, "name", *name);
        json_close(out);
    }
    json_end_line(out);
    return NULL;
}

struct error *export_speedscope(const struct export_job *job)
{
    struct json_writer json = {.text = &job->output->pending};
    struct speedscope_writer writer = {.job = job, .out = &json};
    struct error *error = write_file(&writer);
    free_tracks(&writer);
    map_deinit(&writer.lost_ends);
    string_table_deinit(&writer.frames);
    return error;
}
