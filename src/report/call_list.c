#include "report/call_list.h"

#include "base/json.h"
#include "report/call_lines.h"

enum {
    QUEUE_SIZE = 1 << 15
};

/* A call that is too short gets a line that is only its end. */
static void write_line(const struct call_list *list, const struct trace_call *call,
                       struct buffer *out)
{
    if (call->end_ns - call->entry_ns < list->min_time_ns && call->ending != SPAN_UNFINISHED) {
        buffer_add_char(out, '\n');
        return;
    }
    struct json_writer json = json_begin_line(out);
    json_add_number(&json, "pid", call->thread->pid);
    json_add_number(&json, "tid", call->tid);
    if (call->thread->goroutine)
        json_add_unsigned(&json, "goroutine", call->thread->goroutine);
    json_add_number(&json, "depth", call->depth);
    json_add_text(&json, "function", call->name->text);
    json_add_number(&json, "start_ns", call->entry_ns);
    json_add_number(&json, "duration_ns", call->end_ns - call->entry_ns);
    json_add_unsigned(&json, "self_ns", call->running_ns - call->callees_ns);
    json_add_string(&json, "end", call_ending_name(call->ending));
    if (call->arguments)
        json_add_string(&json, "arguments", call->arguments);
    if (call->result.length)
        json_add_text(&json, "result", call->result);
    if (call->callers) {
        json_open(&json, "callers", '[');
        for (const char *at = call->callers, *end; *at; at = end + (*end != '\0'))
            json_add_text(&json, NULL, text_between(at, end = strchrnul(at, '\n')));
        json_close(&json);
    }
    json_end_line(&json);
}

static bool is_over(const struct trace_call *call)
{
    return !call->is_inherited && call->ending != SPAN_SUSPENDED;
}

void call_list_note_entry(struct call_list *list, const struct trace_event *event)
{
    list->entered += event->kind == EVENT_CALL;
}

void call_list_note_end(struct call_list *list, const struct trace_call *call)
{
    if (!is_over(call) || list->entered - call->index < QUEUE_SIZE)
        return;
    struct buffer line = {0};
    write_line(list, call, &line);
    map_insert(&list->long_calls, call->index)->pointer = buffer_release(&line);
}

static void write_ready(struct call_list *list)
{
    for (struct buffer *line;
         list->written < list->entered && (line = &list->queue[list->written % QUEUE_SIZE])->count;
         list->written++) {
        if (line->count > 1)
            buffer_add_text(&list->output->pending, buffer_text(line));
        line->count = 0;
        output_flow(list->output);
    }
}

static bool enter(void *context, const struct trace_event *event)
{
    struct call_list *list = context;
    if (event->kind != EVENT_CALL)
        return true;
    const char *line = map_pointer(&list->long_calls, list->entered++);
    if (line) {
        buffer_add_string(&list->queue[event->call->index % QUEUE_SIZE], line);
        write_ready(list);
    }
    return !list->output->error;
}

static void end(void *context, const struct trace_call *call)
{
    struct call_list *list = context;
    if (!is_over(call) || map_find(&list->long_calls, call->index))
        return;
    write_line(list, call, &list->queue[call->index % QUEUE_SIZE]);
    write_ready(list);
}

struct trace_visitor call_list_visitor(struct call_list *list)
{
    list->entered = 0;
    list->queue = must_calloc(QUEUE_SIZE, sizeof *list->queue);
    return (struct trace_visitor){.on_event = enter, .context = list, .on_call = end};
}

void call_list_deinit(struct call_list *list)
{
    map_each (entry, &list->long_calls)
        free(entry->pointer);
    map_deinit(&list->long_calls);
    for (size_t i = 0; list->queue && i < QUEUE_SIZE; i++)
        buffer_deinit(&list->queue[i]);
    free(list->queue);
}
