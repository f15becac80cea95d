#include "timeline/tracks.h"

#include <inttypes.h>

#include "profile/units.h"
#include "timeline/collections.h"
#include "timeline/process_tree.h"

#define STILL_OPEN INT64_MAX

enum {
    SHOWN_NOTE = 160,
    SHOWN_COMMAND = 400,
    MAX_REQUESTS = (1 << 28) - 1,
};

struct open_slice {
    uint64_t sequence;
    uint32_t track;
    uint32_t row;
};

struct stream_state {
    bool is_known;
    uint32_t track;
    uint32_t request; /* as a slice has it */
    uint32_t request_track;
    int64_t request_since_ns;
    int64_t last_ns;
    VECTOR(struct open_slice) open;
};

struct builder {
    struct timeline *timeline;
    VECTOR(struct stream_state) streams;
    struct id_index track_index;
    struct map sends; /* an event's id to its index in `origins` */
    VECTOR(struct flow_end) origins;
    timed_request_vector roots;
    struct process_tree processes;
    int64_t wall_start_ns;
    bool has_several_runs;
};

static bool is_track_of(const struct track *track, uint32_t pid, uint32_t tid, uint64_t goroutine)
{
    return track->pid == pid && track->goroutine == goroutine && (goroutine || track->tid == tid);
}

static uint32_t find_track(struct builder *builder, uint32_t pid, uint32_t tid, uint64_t goroutine,
                           const char *name)
{
    struct timeline *timeline = builder->timeline;
    uint64_t hash = hash_pair(pid, goroutine ?: tid);
    id_index_each (candidate, &builder->track_index, hash)
        if (is_track_of(&timeline->tracks.items[candidate.id], pid, tid, goroutine))
            return candidate.id;
    id_index_add(&builder->track_index, hash, timeline->tracks.count);
    struct track track = {.pid = pid,
                          .tid = tid,
                          .goroutine = goroutine,
                          .name = string_table_intern(&timeline->names, name),
                          .first_ns = INT64_MAX,
                          .last_ns = INT64_MIN,
                          .first_free_row = FIXED_ROWS};
    while (track.rows.count < FIXED_ROWS)
        vector_push(&track.rows, {0});
    vector_push(&timeline->tracks, track);
    return (uint32_t)timeline->tracks.count - 1;
}

static struct stream_state *stream_of(struct builder *builder, const struct trace_thread *thread)
{
    while (builder->streams.count <= thread->index)
        vector_push(&builder->streams, {.last_ns = INT64_MIN});
    struct stream_state *stream = &builder->streams.items[thread->index];
    if (!stream->is_known || !is_track_of(&builder->timeline->tracks.items[stream->track],
                                          thread->pid, thread->tid, thread->goroutine))
        stream->track =
            find_track(builder, thread->pid, thread->tid, thread->goroutine, thread->name);
    stream->is_known = true;
    return stream;
}

static int64_t within_reach(int64_t time_ns)
{
    return LESSER(GREATER(time_ns, -TIMELINE_REACH_NS), TIMELINE_REACH_NS);
}

static void widen(struct track *track, int64_t time_ns)
{
    track->first_ns = LESSER(track->first_ns, time_ns);
    track->last_ns = GREATER(track->last_ns, time_ns);
}

/* Cuts its start where it would overlap the last. */
static void add_to_fixed_row(struct track *track, enum fixed_row index, struct slice slice)
{
    slice_vector *row = &vector_at(&track->rows, index);
    slice.begin_ns = within_reach(slice.begin_ns);
    if (row->count)
        slice.begin_ns = GREATER(slice.begin_ns, vector_last(row).end_ns);
    slice.end_ns = GREATER(within_reach(slice.end_ns), slice.begin_ns);
    widen(track, slice.begin_ns);
    widen(track, slice.end_ns);
    vector_push(row, slice);
}

static string_id name_id(struct timeline *timeline, struct trace_name *name)
{
    if (!name->tag)
        name->tag = string_table_add(&timeline->names, name->text);
    return name->tag;
}

static uint32_t request_number(const struct timeline *timeline, uint64_t id)
{
    const struct map_entry *entry = id ? map_find(&timeline->request_numbers, id) : NULL;
    return entry ? (uint32_t)entry->number : 0;
}

static void open_slice(struct builder *builder, struct stream_state *stream, uint64_t sequence,
                       struct slice slice)
{
    struct track *track = &builder->timeline->tracks.items[stream->track];
    size_t index = track->first_free_row;
    while (index < track->rows.count &&
           vector_last(&track->rows.items[index]).end_ns > slice.begin_ns)
        index++;
    if (index >= MAX_ROWS + FIXED_ROWS) {
        track->first_free_row = index;
        builder->timeline->too_deep++;
        return;
    }
    if (index == track->rows.count)
        vector_push(&track->rows, {0});
    track->first_free_row = index + 1;
    vector_push(&track->rows.items[index], slice);
    vector_push(&stream->open,
                {.sequence = sequence, .track = stream->track, .row = (uint32_t)index});
}

static void close_slice(struct builder *builder, const struct trace_thread *thread,
                        uint64_t sequence, int64_t end_ns, bool is_cut)
{
    if (thread->index >= builder->streams.count)
        return;
    struct stream_state *stream = &builder->streams.items[thread->index];
    size_t after = stream->open.count && vector_last(&stream->open).sequence == sequence
                       ? stream->open.count
                       : vector_upper_bound(&stream->open, sequence, sequence);
    if (!after || stream->open.items[after - 1].sequence != sequence)
        return;
    struct open_slice *open = &stream->open.items[after - 1];
    struct track *track = &builder->timeline->tracks.items[open->track];
    struct slice *slice = &vector_last(&track->rows.items[open->row]);
    slice->end_ns = GREATER(within_reach(end_ns), slice->begin_ns);
    slice->is_cut = is_cut;
    widen(track, slice->end_ns);
    track->first_free_row = LESSER(track->first_free_row, open->row);
    memmove(open, open + 1, (stream->open.count-- - after) * sizeof *open);
}

static void close_span(void *context, const struct trace_span *span)
{
    close_slice(context, span->thread, span->sequence, span->end_ns, span->ending != SPAN_ENDED);
}

static void close_call(void *context, const struct trace_call *call)
{
    struct builder *builder = context;
    if (call->depth == 1 && !call->is_inherited && call->ending != SPAN_SUSPENDED &&
        !builder->timeline->requests.count && builder->roots.count < MAX_REQUESTS)
        vector_push(
            &builder->roots,
            {.id = call->index + 1,
             .begin_ns = within_reach(call->entry_ns),
             .duration_ns = GREATER(within_reach(call->end_ns) - within_reach(call->entry_ns), 0),
             .name = name_id(builder->timeline, call->name),
             .pid = call->thread->pid,
             .is_finished = call->ending == SPAN_ENDED || call->ending == SPAN_UNWOUND});
    if (!call->is_off_stack && !call->is_earlier)
        close_slice(context, call->thread, call->sequence, call->end_ns,
                    call->ending == SPAN_END_LOST || call->ending == SPAN_UNFINISHED);
}

static void change_request(struct timeline *timeline, struct stream_state *stream, uint32_t next,
                           int64_t time_ns)
{
    if (stream->request) {
        const struct timed_request *request = &timeline->requests.items[stream->request - 1];
        /* It may have been ended on another thread. */
        int64_t end_ns = request->is_finished
                             ? LESSER(time_ns, request->begin_ns + request->duration_ns)
                             : time_ns;
        add_to_fixed_row(&timeline->tracks.items[stream->request_track], ROW_REQUESTS,
                         (struct slice){.begin_ns = stream->request_since_ns,
                                        .end_ns = end_ns,
                                        .name = request->name,
                                        .request = stream->request & MAX_REQUESTS,
                                        .kind = SLICE_REQUEST});
    }
    stream->request = next;
    stream->request_track = stream->track;
    stream->request_since_ns = time_ns;
}

static void follow_request(struct timeline *timeline, struct stream_state *stream,
                           const struct trace_event *event, int64_t time_ns)
{
    uint64_t id = event->fields.request;
    if (event->kind == EVENT_REQUEST_BEGIN && id && timeline->requests.count < MAX_REQUESTS) {
        vector_push(&timeline->requests, {.id = id,
                                          .begin_ns = time_ns,
                                          .duration_ns = 0,
                                          .name = name_id(timeline, event->name),
                                          .pid = event->thread->pid});
        map_insert(&timeline->request_numbers, id)->number = timeline->requests.count;
    }
    uint32_t number = request_number(timeline, id);
    if (event->kind != EVENT_REQUEST_END) {
        change_request(timeline, stream, number, time_ns);
    } else if (number) {
        struct timed_request *request = &timeline->requests.items[number - 1];
        request->duration_ns = GREATER(time_ns - request->begin_ns, 0);
        request->is_finished = true;
        if (event->name->text.length)
            request->name = name_id(timeline, event->name);
        if (stream->request == number)
            change_request(timeline, stream, 0, time_ns);
    }
}

static void add_flow_end(struct builder *builder, const struct trace_event *event,
                         struct flow_end here)
{
    const struct map_entry *send = map_find(&builder->sends, event->fields.reference);
    if (send)
        vector_push(&builder->timeline->flows_by_end, {builder->origins.items[send->number], here});
    if (!event->id)
        return;
    map_insert(&builder->sends, event->id)->number = builder->origins.count;
    vector_push(&builder->origins, here);
}

static void add_mark(struct timeline *timeline, const struct stream_state *stream,
                     const struct trace_event *event, int64_t time_ns)
{
    struct text text = text_head(event->text, SHOWN_NOTE);
    bool is_loss = event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE;
    AUTO_FREE char *name =
        event->kind == EVENT_LOST ? format_string("%" PRIu64 " events lost", event->fields.number)
        : is_loss                 ? copy_string("events that the program wrote over")
                                  : format_string("%.*s%s%.*s%s", TEXT_ARGS(event->name->text),
                                  event->kind == EVENT_NOTE ? ": " : "", TEXT_ARGS(text),
                                  text.length < event->text.length ? "…" : "");
    add_to_fixed_row(&timeline->tracks.items[stream->track], is_loss ? ROW_LOST : ROW_MARKS,
                     (struct slice){.begin_ns = is_loss && stream->last_ns > INT64_MIN
                                                    ? stream->last_ns
                                                    : time_ns,
                                    .end_ns = time_ns,
                                    .name = string_table_intern(&timeline->names, name),
                                    .request = stream->request & MAX_REQUESTS,
                                    .kind = is_loss ? SLICE_LOST : SLICE_MARK});
}

static void follow_request_losses(struct timeline *timeline, const struct stream_state *stream,
                                  const struct trace_event *event, int64_t time_ns)
{
    bool is_loss = event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE;
    uint64_t id = event->span ? event->span->request : event->fields.request;
    uint32_t number = is_loss ? stream->request : request_number(timeline, id);
    struct timed_request *request = number ? &timeline->requests.items[number - 1] : NULL;
    if (!request || request->is_finished)
        return;
    if (!is_loss || !request->ends_at_loss)
        request->duration_ns = GREATER(time_ns - request->begin_ns, 0);
    /* A span may end after its request has, so only other events show that this one goes on. */
    if (event->kind != EVENT_SPAN_END)
        request->ends_at_loss = is_loss;
}

static bool add_event(void *context, const struct trace_event *event)
{
    struct builder *builder = context;
    struct timeline *timeline = builder->timeline;
    struct stream_state *stream = stream_of(builder, event->thread);
    int64_t time_ns = within_reach(event->time_ns);
    widen(&timeline->tracks.items[stream->track], time_ns);
    follow_request_losses(timeline, stream, event, time_ns);
    if (event->call)
        open_slice(builder, stream, event->sequence,
                   (struct slice){.begin_ns = time_ns,
                                  .end_ns = STILL_OPEN,
                                  .name = name_id(timeline, event->call->name),
                                  .request = stream->request & MAX_REQUESTS,
                                  .kind = SLICE_CALL});
    else if (trace_event_opens_span(event))
        open_slice(
            builder, stream, event->sequence,
            (struct slice){.begin_ns = time_ns,
                           .end_ns = STILL_OPEN,
                           .name = name_id(timeline, event->span->name),
                           .request = request_number(timeline, event->span->request) & MAX_REQUESTS,
                           .kind = SLICE_SPAN});
    else if (event->kind >= EVENT_REQUEST_BEGIN && event->kind <= EVENT_REQUEST_JOIN)
        follow_request(timeline, stream, event, time_ns);
    else if (event->kind >= EVENT_FLOW_SEND && event->kind <= EVENT_FORK)
        add_flow_end(builder, event, (struct flow_end){.time_ns = time_ns, .track = stream->track});
    else if (event->kind == EVENT_NOTE || event->kind == EVENT_INSTANT ||
             event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE)
        add_mark(timeline, stream, event, time_ns);
    stream->last_ns = time_ns;
    return !builder->has_several_runs;
}

static struct text leaf_symbol(const struct chunk *chunk, uint32_t stack)
{
    const struct chunk_location *leaf =
        &chunk->locations.items[chunk->stacks.items[stack - 1].location - 1];
    if (!leaf->line_count)
        return TEXT(FRAME_UNKNOWN);
    uint32_t function = chunk->lines.items[leaf->first_line].function;
    return string_table_text(&chunk->strings, chunk->functions.items[function - 1].symbol);
}

static void add_to_row(struct timeline *timeline, struct track *track, size_t index,
                       const char *name, int64_t begin_ns, int64_t end_ns)
{
    while (track->rows.count <= index)
        vector_push(&track->rows, {0});
    add_to_fixed_row(track, (enum fixed_row)index,
                     (struct slice){.begin_ns = begin_ns,
                                    .end_ns = end_ns,
                                    .name = string_table_intern(&timeline->names, name),
                                    .kind = SLICE_SPAN});
}

/* They are the process's, and so go on a track of no thread. */
static void add_collection(struct builder *builder, const struct chunk_collection *collection)
{
    struct timeline *timeline = builder->timeline;
    uint32_t index = find_track(builder, collection->pid, 0, 0, COLLECTOR_TRACK);
    /* A Go trace knows no pid, and has no other use for the first track. */
    timeline->tracks.items[index].name = string_table_intern(&timeline->names, COLLECTOR_TRACK);
    struct collection_slices slices = collection_slices_of(collection);
    for (size_t i = 0; i < slices.count; i++)
        add_to_row(timeline, &timeline->tracks.items[index], FIXED_ROWS + (i > 0),
                   slices.items[i].name, slices.items[i].begin_ns, slices.items[i].end_ns);
}

static void add_chunk(void *context, const struct chunk *chunk)
{
    struct builder *builder = context;
    struct timeline *timeline = builder->timeline;
    builder->has_several_runs |=
        builder->wall_start_ns && builder->wall_start_ns != chunk->info.wall_start_ns;
    builder->wall_start_ns = chunk->info.wall_start_ns;
    timeline->first_ns = LESSER(timeline->first_ns, within_reach(chunk->info.begin_ns));
    timeline->last_ns = GREATER(timeline->last_ns, within_reach(chunk->info.end_ns));
    vector_each (metrics, &chunk->metrics)
        metric_history_add(
            &timeline->metrics,
            &(struct metric_period){.recording_id = 0, .chunk = chunk, .metrics = metrics});
    vector_each (collection, &chunk->collections)
        add_collection(builder, collection);
    process_tree_add_chunk(&builder->processes, chunk);
    const struct chunk_samples *cpu = chunk_find_samples(chunk, CPU_STREAM_NAME);
    if (!cpu)
        return;
    vector_each (sample, &cpu->samples) {
        const struct chunk_thread *thread = &chunk->threads.items[sample->thread - 1];
        /* Time without samples is added up now and then, and was not spent at that moment. */
        const struct chunk_stack *stack = &chunk->stacks.items[sample->stack - 1];
        if (!thread->tid || (!stack->caller && !chunk->locations.items[stack->location - 1].module))
            continue;
        uint32_t track = find_track(builder, thread->pid, thread->tid, 0,
                                    string_table_get(&chunk->strings, thread->name));
        int64_t end_ns = within_reach(sample->time_ns);
        add_to_fixed_row(
            &timeline->tracks.items[track], ROW_SAMPLES,
            (struct slice){
                .begin_ns =
                    GREATER(end_ns - within_reach((int64_t)sample->weight * cpu->period), 0),
                .end_ns = end_ns,
                .name = string_table_add(&timeline->names, leaf_symbol(chunk, sample->stack)),
                .kind = SLICE_SAMPLE});
    }
}

/* All go on the first track, so that a build's long steps stand out. One alone says nothing. */
static void add_processes(struct builder *builder)
{
    struct timeline *timeline = builder->timeline;
    struct process_tree *tree = &builder->processes;
    process_tree_arrange_in_time(tree);
    vector_each (listed, &tree->processes) {
        const struct chunk_process *process = &listed->record;
        timeline->too_deep += listed->lane >= MAX_ROWS;
        if (tree->processes.count == 1 || listed->lane >= MAX_ROWS)
            continue;
        struct text command = string_table_text(&tree->strings, process->command ?: process->name);
        AUTO_FREE char *end = process_describe_end(process);
        AUTO_FREE char *name = format_string(
            "%.*s (pid %u, CPU %s, status %s)", TEXT_ARGS(text_head(command, SHOWN_COMMAND)),
            process->pid, format_value(process->cpu_ns, "ns", "auto").text, end);
        add_to_row(timeline, timeline->tracks.items, FIXED_ROWS + listed->lane, name,
                   process->begin_ns, process->end_ns);
    }
    process_tree_deinit(tree);
}

static void add_states(struct builder *builder, struct moment_list waits)
{
    struct timeline *timeline = builder->timeline;
    const struct activity *activity = &timeline->activity;
    const struct doing *last = activity_doing(activity, &vector_last(&waits));
    uint32_t index = find_track(builder, last->pid, last->tid, last->tid ? 0 : last->goroutine,
                                profile_string(&activity->profile, last->thread));
    struct track *track = &timeline->tracks.items[index];
    if (!last->tid)
        track->function =
            string_table_add(&timeline->names, profile_text(&activity->profile, last->thread));
    string_id running = string_table_intern(&timeline->names, "running");
    AUTO_BUFFER struct buffer title = {0};
    vector_each (wait, &waits) {
        struct interval gap = {wait > waits.items ? wait[-1].end_ns : INT64_MAX, wait->begin_ns};
        if (gap.begin_ns < gap.end_ns && !activity_was_polled(activity, gap))
            add_to_fixed_row(track, ROW_STATES,
                             (struct slice){.begin_ns = gap.begin_ns,
                                            .end_ns = gap.end_ns,
                                            .name = running,
                                            .kind = SLICE_RUNNING});
        title.count = 0;
        activity_add_title(activity, activity_doing(activity, wait), &title);
        add_to_fixed_row(
            track, ROW_STATES,
            (struct slice){.begin_ns = wait->begin_ns,
                           .end_ns = wait->end_ns,
                           .name = string_table_add(&timeline->names, buffer_text(&title)),
                           .kind = SLICE_WAIT});
    }
}

static int earlier_start_first(const void *left, const void *right)
{
    return COMPARE(((const struct flow_arrow *)left)->from.time_ns,
                   ((const struct flow_arrow *)right)->from.time_ns);
}

static int earlier_end_first(const void *left, const void *right)
{
    return COMPARE(((const struct flow_arrow *)left)->to.time_ns,
                   ((const struct flow_arrow *)right)->to.time_ns);
}

static void finish(struct builder *builder)
{
    struct timeline *timeline = builder->timeline;
    vector_each (stream, &builder->streams) {
        /* A thread that hangs in a request writes nothing more, and is still in it. */
        int64_t end_ns = stream->last_ns;
        if (stream->request) {
            struct timed_request request = vector_at(&timeline->requests, stream->request - 1);
            if (!request.is_finished && !request.ends_at_loss)
                end_ns = GREATER(end_ns, within_reach(timeline->findings.last_ns));
        }
        struct track *track = &timeline->tracks.items[stream->track];
        track->last_ns = GREATER(track->last_ns, end_ns);
        change_request(timeline, stream, 0, end_ns);
        const struct trace_thread thread = {.index = (size_t)(stream - builder->streams.items)};
        while (stream->open.count)
            close_slice(builder, &thread, vector_last(&stream->open).sequence, end_ns, true);
        vector_free(&stream->open);
    }
    vector_each (track, &timeline->tracks) {
        timeline->first_ns = LESSER(timeline->first_ns, track->first_ns);
        timeline->last_ns = GREATER(timeline->last_ns, track->last_ns);
    }
    vector_each (request, &timeline->requests)
        if (!request->is_finished && !request->ends_at_loss)
            request->duration_ns =
                GREATER(within_reach(timeline->findings.last_ns) - request->begin_ns, 0);
    timeline->takes_roots = !timeline->requests.count && builder->roots.count;
    for (size_t i = 0; timeline->takes_roots && i < builder->roots.count; i++) {
        vector_push(&timeline->requests, builder->roots.items[i]);
        map_insert(&timeline->request_numbers, builder->roots.items[i].id)->number = i + 1;
    }
    vector_free(&builder->roots);
    vector_sort(&timeline->flows_by_end, earlier_end_first);
    vector_append(&timeline->flows_by_start, timeline->flows_by_end.items,
                  timeline->flows_by_end.count);
    vector_sort(&timeline->flows_by_start, earlier_start_first);
    vector_free(&builder->streams);
    id_index_deinit(&builder->track_index);
    map_deinit(&builder->sends);
    vector_free(&builder->origins);
}

struct error *timeline_init(struct timeline *timeline, const struct input *recording)
{
    *timeline = (struct timeline){.first_ns = TIMELINE_REACH_NS, .last_ns = -TIMELINE_REACH_NS};
    struct builder builder = {.timeline = timeline};
    find_track(&builder, 0, 0, 0, PROCESSES_TRACK);
    struct error *error = trace_read(recording,
                                     &(struct trace_visitor){.on_event = add_event,
                                                             .on_span = close_span,
                                                             .context = &builder,
                                                             .on_call = close_call,
                                                             .on_chunk = add_chunk},
                                     &timeline->findings, &timeline->warnings);
    notice_set_summarize(&timeline->findings.notices, AFFECTS_EVERYTHING & ~AFFECTS_NO_FIGURES,
                         &timeline->warnings);
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    error = error ?: activity_init(&timeline->activity, recording->bytes, &said_before);
    AUTO_VECTOR u32_vector tids = {0};
    activity_list_waiters(&timeline->activity, &tids);
    vector_each (tid, &tids)
        add_states(&builder, activity_during(&timeline->activity, *tid, true, ALL_TIME));
    AUTO_VECTOR moment_list_vector of_goroutines = {0};
    activity_list_traced_waits(&timeline->activity, &of_goroutines);
    vector_each (waits, &of_goroutines)
        add_states(&builder, *waits);
    add_processes(&builder);
    finish(&builder);
    TRY(error);
    return builder.has_several_runs
               ? error_new("these are the recordings of several runs, which share no axis of time; "
                           "open one run's files")
               : NULL;
}

void timeline_deinit(struct timeline *timeline)
{
    vector_each (track, &timeline->tracks) {
        vector_each (row, &track->rows)
            vector_free(row);
        vector_free(&track->rows);
    }
    vector_free(&timeline->tracks);
    string_table_deinit(&timeline->names);
    vector_free(&timeline->flows_by_start);
    vector_free(&timeline->flows_by_end);
    vector_free(&timeline->requests);
    map_deinit(&timeline->request_numbers);
    metric_history_deinit(&timeline->metrics);
    activity_deinit(&timeline->activity);
    trace_findings_deinit(&timeline->findings);
    warnings_deinit(&timeline->warnings);
}
