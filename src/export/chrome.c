#include <inttypes.h>

#include "base/json.h"
#include "base/map.h"
#include "export/export.h"
#include "report/call_lines.h"
#include "timeline/activity.h"
#include "timeline/collections.h"
#include "timeline/process_tree.h"

enum {
    MAX_PADDING_PS = 499, /* so that it rounds to the same nanosecond */
    WAIT_TRACKS =
        2000000000, /* a thread's waits overlap its spans, so they go on this plus its id */
    PROCESSES_PID = 1 << 23, /* above any real one */
    COLLECTOR_TRACK_ID = 999999999,
    GOROUTINE_TRACKS = 1000000000 /* a goroutine's is this plus its id, which no thread has */
};

struct chrome_writer {
    const struct export_job *job;
    struct json_writer *out;
    uint64_t written;
    VECTOR(char *) thread_names; /* as last written, by the thread's index */
    VECTOR(struct slice_end {
        int64_t time_ns;
        int padding_ps;
    }) last_ends; /* by the thread's index too */
    struct map named_processes;
    struct map named_collectors;
    struct process_tree processes;
    struct map open_requests; /* by id: a struct open_request */
    struct map sends;         /* the id of an event that others follow, to its index in `origins` */
    VECTOR(struct origin {
        uint32_t pid;
        uint32_t tid;
        int64_t time_ns;
    }) origins;
};

static void add_microseconds(struct json_writer *out, const char *key, int64_t time_ns)
{
    json_add_number(out, key, time_ns / 1000);
    int fraction = (int)(time_ns % 1000);
    const char digits[] = {'.', (char)('0' + fraction / 100), (char)('0' + fraction / 10 % 10),
                           (char)('0' + fraction % 10)};
    buffer_add(out->text, digits, sizeof digits);
}

/*
 * Viewers add a slice's start and duration in floating point, and drop one that then ends after its
 * parent. So of the slices that end together, each outer one lasts a picosecond longer. One that
 * was cut short ends together with its thread's last event.
 */
static void add_duration(struct chrome_writer *writer, const struct trace_thread *thread,
                         int64_t begin_ns, int64_t end_ns, enum span_ending ending)
{
    while (writer->last_ends.count <= thread->index)
        vector_push(&writer->last_ends, {.time_ns = INT64_MIN});
    struct slice_end *last = &writer->last_ends.items[thread->index];
    last->padding_ps = last->time_ns == end_ns ? LESSER(last->padding_ps + 1, MAX_PADDING_PS)
                                               : ending != SPAN_ENDED;
    last->time_ns = end_ns;
    add_microseconds(writer->out, "dur", end_ns - begin_ns);
    if (last->padding_ps)
        buffer_printf(writer->out->text, "%03d", last->padding_ps);
}

static void add_hexadecimal_id(struct json_writer *out, uint64_t id)
{
    buffer_printf(json_begin_value(out, "id"), "\"0x%" PRIx64 "\"", id);
}

static void begin_entry(struct chrome_writer *writer, const char *phase, const char *category,
                        struct text name, struct origin where)
{
    struct json_writer *out = writer->out;
    output_flow(writer->job->output);
    writer->written++;
    json_break_line(out);
    json_open(out, NULL, '{');
    json_add_string(out, "ph", phase);
    json_add_string(out, "cat", category);
    json_add_text(out, "name", name);
    json_add_number(out, "pid", where.pid);
    json_add_number(out, "tid", where.tid);
    add_microseconds(out, "ts", export_time(writer->job, where.time_ns));
}

static struct origin origin_of(const struct trace_thread *thread, int64_t time_ns)
{
    uint32_t track = thread->goroutine
                         ? (uint32_t)(GOROUTINE_TRACKS + thread->goroutine % GOROUTINE_TRACKS)
                         : thread->tid;
    return (struct origin){.pid = thread->pid, .tid = track, .time_ns = time_ns};
}

static void add_name(struct chrome_writer *writer, const struct trace_thread *thread,
                     const char *key, const char *name)
{
    begin_entry(writer, "M", "__metadata", text_of(key),
                origin_of(thread, LESSER(writer->job->findings->first_ns, 0)));
    json_open(writer->out, "args", '{');
    json_add_string(writer->out, "name", name);
    json_close(writer->out);
    json_close(writer->out);
}

/*
 * The process name of a native thread was read from argv[0], over which a program may have written
 * a title with its arguments. The kernel's names for threads are safe. NULL: ask another thread.
 */
static const char *vetted_process_name(const struct trace_thread *thread)
{
    if (thread->goroutine || strcmp(thread->process_name, thread->name) == 0)
        return thread->process_name;
    return thread->tid == thread->pid ? thread->name : NULL;
}

static void name_thread(struct chrome_writer *writer, const struct trace_thread *thread)
{
    while (writer->thread_names.count <= thread->index)
        vector_push(&writer->thread_names, copy_string(""));
    char **name = &writer->thread_names.items[thread->index];
    AUTO_FREE char *goroutine =
        thread->goroutine ? format_string("goroutine %" PRIu64, thread->goroutine) : NULL;
    if (strcmp(*name, goroutine ?: thread->name) == 0)
        return;
    free(*name);
    *name = copy_string(goroutine ?: thread->name);
    add_name(writer, thread, "thread_name", *name);
    const char *process = vetted_process_name(thread);
    if (process && !map_insert(&writer->named_processes, thread->pid)->number++)
        add_name(writer, thread, "process_name", process);
}

static void add_span_arguments(struct json_writer *out, const struct trace_span *span)
{
    json_open(out, "args", '{');
    if (span->request)
        json_add_unsigned(out, "request", span->request);
    if (span->ending != SPAN_ENDED)
        json_add_string(out, "end", span->ending == SPAN_END_LOST ? "lost" : "unfinished");
    json_close(out);
    json_close(out);
}

/* Slices on a thread's track must nest, so a span that does not gets a track of its own. */
static void add_span(void *context, const struct trace_span *span)
{
    struct chrome_writer *writer = context;
    struct text name = span->name->text;
    if (span->is_nested) {
        begin_entry(writer, "X", "span", name, origin_of(span->thread, span->begin_ns));
        add_duration(writer, span->thread, span->begin_ns, span->end_ns, span->ending);
        add_span_arguments(writer->out, span);
        return;
    }
    uint64_t id = writer->written;
    for (int is_end = 0; is_end < 2; is_end++) {
        begin_entry(writer, is_end ? "e" : "b", "span", name,
                    origin_of(span->thread, is_end ? span->end_ns : span->begin_ns));
        add_hexadecimal_id(writer->out, id);
        add_span_arguments(writer->out, span);
    }
}

static void add_call(void *context, const struct trace_call *call)
{
    struct chrome_writer *writer = context;
    struct json_writer *out = writer->out;
    if (call->is_off_stack || call->is_earlier)
        return;
    begin_entry(writer, "X", "call", call->name->text, origin_of(call->thread, call->begin_ns));
    add_duration(writer, call->thread, call->begin_ns, call->end_ns, call->ending);
    json_open(out, "args", '{');
    if (call->arguments)
        json_add_string(out, "arguments", call->arguments);
    if (call->result.length)
        json_add_text(out, "result", call->result);
    if (call->ending != SPAN_ENDED)
        json_add_string(out, "end", call_ending_name(call->ending));
    json_close(out);
    json_close(out);
}

static void add_instant(struct chrome_writer *writer, const struct trace_event *event)
{
    struct json_writer *out = writer->out;
    const char *kind = event_kind_name(event->kind);
    /* Perfetto takes "i" too, but Chrome's DevTools would drop the event. */
    begin_entry(writer, "I", kind, event->name->text.length ? event->name->text : text_of(kind),
                origin_of(event->thread, event->time_ns));
    json_add_string(out, "s", "t");
    json_open(out, "args", '{');
    if (event->kind == EVENT_NOTE)
        json_add_text(out, "text", event->text);
    if (event->span)
        json_add_text(out, "span", event->span->name->text);
    if (event->fields.number)
        json_add_unsigned(out, event->kind == EVENT_LOST ? "count" : "cut_bytes",
                          event->fields.number);
    json_close(out);
    json_close(out);
}

/* An arrow has to start and end on slices. Each receive has its own, as a send may have several. */
static void add_edge(struct chrome_writer *writer, const struct trace_event *event)
{
    struct origin here = origin_of(event->thread, event->time_ns);
    begin_entry(writer, "X", "flow", text_of(event_kind_name(event->kind)), here);
    json_add_number(writer->out, "dur", 0);
    json_open(writer->out, "args", '{');
    json_close(writer->out);
    json_close(writer->out);
    if (event->id) {
        map_insert(&writer->sends, event->id)->number = writer->origins.count;
        vector_push(&writer->origins, here);
    }
    const struct map_entry *send = map_find(&writer->sends, event->fields.reference);
    if (!send)
        return;
    uint64_t id = writer->written;
    begin_entry(writer, "s", "flow", TEXT("flow"), writer->origins.items[send->number]);
    json_add_unsigned(writer->out, "id", id);
    json_close(writer->out);
    begin_entry(writer, "f", "flow", TEXT("flow"), here);
    json_add_unsigned(writer->out, "id", id);
    json_add_string(writer->out, "bp", "e");
    json_close(writer->out);
}

struct open_request {
    struct origin begin;
    char name[];
};

static void add_request_edge(struct chrome_writer *writer, const char *phase, uint64_t id,
                             struct text name, struct origin where)
{
    begin_entry(writer, phase, "request", name, where);
    add_hexadecimal_id(writer->out, id);
    json_open(writer->out, "args", '{');
    json_add_unsigned(writer->out, "request", id);
    json_close(writer->out);
    json_close(writer->out);
}

/* Both edges must have one name, and a request may get its own only as it ends. */
static void follow_request(struct chrome_writer *writer, const struct trace_event *event)
{
    uint64_t id = event->fields.request;
    struct text name = event->name->text;
    struct origin here = origin_of(event->thread, event->time_ns);
    AUTO_FREE struct open_request *open = map_pointer(&writer->open_requests, id);
    map_remove(&writer->open_requests, id);
    if (open)
        add_request_edge(writer, "b", id,
                         event->kind == EVENT_REQUEST_END ? name : text_of(open->name),
                         open->begin);
    if (event->kind == EVENT_REQUEST_END) {
        add_request_edge(writer, "e", id, name, here);
        return;
    }
    struct open_request *begun = must_calloc(1, sizeof *begun + name.length + 1);
    begun->begin = here;
    memcpy(begun->name, name.start, name.length);
    map_insert(&writer->open_requests, id)->pointer = begun;
}

static void add_unfinished_requests(struct chrome_writer *writer)
{
    map_each (entry, &writer->open_requests) {
        AUTO_FREE struct open_request *open = entry->pointer;
        add_request_edge(writer, "b", entry->key, text_of(open->name), open->begin);
    }
    map_deinit(&writer->open_requests);
}

static bool add_event(void *context, const struct trace_event *event)
{
    struct chrome_writer *writer = context;
    name_thread(writer, event->thread);
    if (event->kind >= EVENT_FLOW_SEND && event->kind <= EVENT_FORK)
        add_edge(writer, event);
    else if (event->kind == EVENT_REQUEST_BEGIN || event->kind == EVENT_REQUEST_END)
        follow_request(writer, event);
    else if (event->kind == EVENT_NOTE || event->kind == EVENT_INSTANT ||
             event->kind == EVENT_LOST || event->kind == EVENT_DAMAGE)
        add_instant(writer, event);
    return !writer->job->output->error;
}

static void add_chunk(void *context, const struct chunk *chunk)
{
    struct chrome_writer *writer = context;
    process_tree_add_chunk(&writer->processes, chunk);
    vector_each (collection, &chunk->collections) {
        struct trace_thread track = {.pid = collection->pid, .tid = COLLECTOR_TRACK_ID};
        if (!map_insert(&writer->named_collectors, track.pid)->number++)
            add_name(writer, &track, "thread_name", COLLECTOR_TRACK);
        struct collection_slices slices = collection_slices_of(collection);
        for (size_t i = 0; i < slices.count; i++) {
            begin_entry(writer, "X", "gc", text_of(slices.items[i].name),
                        origin_of(&track, slices.items[i].begin_ns));
            add_microseconds(writer->out, "dur", slices.items[i].end_ns - slices.items[i].begin_ns);
            json_open(writer->out, "args", '{');
            json_add_unsigned(writer->out, "cycle", collection->number);
            json_close(writer->out);
            json_close(writer->out);
        }
    }
}

/* By their names alone, as a command's arguments stay in the recording. */
static void add_processes(struct chrome_writer *writer)
{
    struct process_tree *tree = &writer->processes;
    if (tree->processes.count < 2)
        return;
    process_tree_arrange_in_time(tree);
    add_name(writer, &(struct trace_thread){.pid = PROCESSES_PID, .tid = PROCESSES_PID},
             "process_name", PROCESSES_TRACK);
    uint32_t named_lanes = 0;
    vector_each (listed, &tree->processes) {
        const struct chunk_process *process = &listed->record;
        struct trace_thread track = {.pid = PROCESSES_PID, .tid = PROCESSES_PID + listed->lane};
        if (listed->lane == named_lanes) {
            AUTO_FREE char *name = format_string("lane %u", ++named_lanes);
            add_name(writer, &track, "thread_name", name);
        }
        AUTO_FREE char *end = process_describe_end(process);
        begin_entry(writer, "X", "process", string_table_text(&tree->strings, process->name),
                    origin_of(&track, process->begin_ns));
        add_microseconds(writer->out, "dur", process->end_ns - process->begin_ns);
        json_open(writer->out, "args", '{');
        json_add_unsigned(writer->out, "pid", process->pid);
        json_add_unsigned(writer->out, "parent", process->parent);
        json_add_number(writer->out, "cpu_ns", process->cpu_ns);
        json_add_string(writer->out, "status", end);
        json_close(writer->out);
        json_close(writer->out);
    }
}

static void add_wait(struct chrome_writer *writer, const struct activity *activity,
                     const struct moment *wait, struct origin track)
{
    struct json_writer *out = writer->out;
    const struct doing *doing = activity_doing(activity, wait);
    AUTO_BUFFER struct buffer title = {0};
    AUTO_VECTOR u32_vector frames = {0};
    activity_add_title(activity, doing, &title);
    activity_list_frames(activity, wait->sample, &frames);
    track.time_ns = wait->begin_ns;
    begin_entry(writer, "X", "wait", buffer_text(&title), track);
    add_microseconds(out, "dur", wait->end_ns - wait->begin_ns);
    json_open(out, "args", '{');
    json_add_unsigned(out, "tid", doing->tid);
    json_add_string(out, "kind", doing_state(doing));
    if (doing->holder_tid) {
        json_add_text(out, "holder", profile_text(&activity->profile, doing->holder));
        json_add_unsigned(out, "holder_tid", doing->holder_tid);
    }
    json_open(out, "frames", '[');
    vector_each (name, &frames)
        json_add_text(out, NULL, profile_text(&activity->profile, *name));
    json_close(out);
    json_close(out);
    json_close(out);
}

static struct error *add_waits(struct chrome_writer *writer)
{
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    CLEANUP(activity_deinit) struct activity activity;
    TRY(activity_init(&activity, writer->job->input->bytes, &said_before));
    AUTO_VECTOR u32_vector tids = {0};
    activity_list_waiters(&activity, &tids);
    vector_each (tid, &tids) {
        struct moment_list waits = activity_during(&activity, *tid, true, ALL_TIME);
        const struct doing *last = activity_doing(&activity, &vector_last(&waits));
        struct trace_thread track = {.pid = last->pid,
                                     .tid = WAIT_TRACKS + *tid % (INT32_MAX - WAIT_TRACKS)};
        AUTO_FREE char *name =
            format_string("waits of %s %u", profile_string(&activity.profile, last->thread), *tid);
        add_name(writer, &track, "thread_name", name);
        vector_each (wait, &waits)
            if (wait->begin_ns < wait->end_ns && !writer->job->output->error)
                add_wait(writer, &activity, wait, origin_of(&track, 0));
    }
    AUTO_VECTOR moment_list_vector of_goroutines = {0};
    activity_list_traced_waits(&activity, &of_goroutines);
    /* A goroutine's spans begin and end while it runs, so its waits nest in them. */
    vector_each (waits, &of_goroutines) {
        const struct doing *doing = activity_doing(&activity, waits->items);
        struct trace_thread track = {.pid = doing->pid, .goroutine = doing->goroutine};
        vector_each (wait, waits)
            if (!writer->job->output->error)
                add_wait(writer, &activity, wait, origin_of(&track, 0));
    }
    return NULL;
}

struct error *export_chrome(const struct export_job *job)
{
    struct json_writer json = json_begin_line(&job->output->pending);
    struct chrome_writer writer = {.job = job, .out = &json};
    json_add_string(&json, "displayTimeUnit", "ns");
    json_open(&json, "traceEvents", '[');
    struct error *error = trace_replay(job->input, &(struct trace_visitor){.on_event = add_event,
                                                                           .on_span = add_span,
                                                                           .context = &writer,
                                                                           .on_call = add_call,
                                                                           .on_chunk = add_chunk});
    add_unfinished_requests(&writer);
    add_processes(&writer);
    process_tree_deinit(&writer.processes);
    error = error ?: add_waits(&writer);
    json_break_line(&json);
    json_end_line(&json);
    vector_each (name, &writer.thread_names)
        free(*name);
    vector_free(&writer.thread_names);
    vector_free(&writer.last_ends);
    map_deinit(&writer.named_processes);
    map_deinit(&writer.named_collectors);
    map_deinit(&writer.sends);
    vector_free(&writer.origins);
    return error;
}
