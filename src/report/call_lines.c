#include "report/call_lines.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/escape.h"
#include "profile/units.h"

enum {
    DURATION_WIDTH = 10,
    TIMESTAMP_WIDTH = 15,
    MAX_INDENTED_DEPTH = 40, /* past it, a line gives its depth as a number */
};

/* Live, a call that takes this long is announced before anything is known of its end. */
#define PATIENCE_NS (100 * MILLISECOND)

const char *call_ending_name(enum span_ending ending)
{
    static const char *const names[] = {
        [SPAN_ENDED] = "return",    [SPAN_END_LOST] = "lost",       [SPAN_UNFINISHED] = "open",
        [SPAN_UNWOUND] = "unwound", [SPAN_SUSPENDED] = "suspended",
    };
    return names[ending];
}

static struct call_column *column_of(struct call_lines *lines, const struct trace_thread *thread)
{
    while (lines->columns.count <= thread->index)
        vector_push(&lines->columns, {0});
    lines->columns.items[thread->index].thread = thread;
    return &lines->columns.items[thread->index];
}

static struct buffer *begin_line(struct call_lines *lines, const struct trace_thread *thread,
                                 int64_t time_ns, const char *duration, size_t depth)
{
    struct buffer *out = &lines->output->pending;
    if (!lines->has_heading)
        buffer_printf(out, "%*s%7s %*s  call\n", lines->shows_timestamps ? TIMESTAMP_WIDTH + 1 : 0,
                      lines->shows_timestamps ? "seconds " : "", thread->goroutine ? "goid" : "tid",
                      DURATION_WIDTH, "duration");
    lines->has_heading = true;
    if (lines->shows_timestamps)
        buffer_printf(out, "%*s ", TIMESTAMP_WIDTH, format_seconds(time_ns).text);
    buffer_printf(out, "%7" PRIu64 " %*s  %*s", thread->goroutine ?: thread->tid, DURATION_WIDTH,
                  duration, 2 * (int)LESSER(depth, MAX_INDENTED_DEPTH), "");
    if (depth > MAX_INDENTED_DEPTH)
        buffer_printf(out, "[%zu] ", depth + 1);
    return out;
}

static struct buffer *begin_call(struct call_lines *lines, const struct trace_call *call,
                                 const char *duration)
{
    size_t depth = (size_t)(call - call->thread->calls);
    for (const char *caller = call->was_resumed ? NULL : call->callers; caller;) {
        const char *end = strchrnul(caller, '\n');
        struct buffer *out = begin_line(lines, call->thread, call->begin_ns, "", depth);
        buffer_add_string(out, "from ");
        escape_printable(out, text_between(caller, end));
        buffer_add_char(out, '\n');
        caller = *end ? end + 1 : NULL;
    }
    struct buffer *out = begin_line(lines, call->thread, call->begin_ns, duration, depth);
    escape_printable(out, call->name->text);
    buffer_add_char(out, '(');
    escape_printable(out, text_of(call->arguments ? call->arguments : ""));
    buffer_add_string(out, call->was_resumed ? ") [resumed]" : ")");
    return out;
}

static void open_calls(struct call_lines *lines, struct call_column *column, size_t count)
{
    for (; column->opened < count; column->opened++)
        if (!column->thread->calls[column->opened].is_inherited)
            buffer_add_string(begin_call(lines, &column->thread->calls[column->opened], ""),
                              " {\n");
}

static void end_call(void *context, const struct trace_call *call)
{
    struct call_lines *lines = context;
    if (call->is_off_stack)
        return;
    struct call_column *column = column_of(lines, call->thread);
    size_t depth = call->thread->call_count - 1;
    bool was_opened = column->opened > depth;
    int64_t duration_ns = call->end_ns - call->begin_ns;
    column->opened = LESSER(column->opened, depth);
    /* What a crash left open matters, however briefly it ran. */
    if (call->is_inherited ||
        (!was_opened && duration_ns < lines->min_time_ns && call->ending != SPAN_UNFINISHED))
        return;
    open_calls(lines, column, depth);
    struct figure duration = format_value(duration_ns, "ns", "auto");
    struct buffer *out = was_opened
                             ? begin_line(lines, call->thread, call->end_ns, duration.text, depth)
                             : begin_call(lines, call, duration.text);
    if (was_opened) {
        buffer_add_string(out, "} ");
        escape_printable(out, call->name->text);
    }
    if (call->result.length) {
        buffer_add_string(out, " = ");
        escape_printable(out, call->result);
    }
    if (call->ending != SPAN_ENDED)
        buffer_printf(out, " [%s]", call_ending_name(call->ending));
    buffer_add_char(out, '\n');
    output_flow(lines->output);
}

static bool note_loss(void *context, const struct trace_event *event)
{
    struct call_lines *lines = context;
    if (event->kind == EVENT_LOST)
        buffer_printf(begin_line(lines, event->thread, event->time_ns, "",
                                 column_of(lines, event->thread)->opened),
                      "[%" PRIu64 " events lost]\n", event->fields.number);
    else if (event->call)
        column_of(lines, event->thread);
    return !lines->output->error;
}

static void announce_long_calls(void *context, int64_t now_ns)
{
    struct call_lines *lines = context;
    vector_each (column, &lines->columns) {
        size_t count = column->opened;
        while (column->thread && count < column->thread->call_count &&
               now_ns - column->thread->calls[count].begin_ns >= lines->min_time_ns + PATIENCE_NS)
            count++;
        open_calls(lines, column, count);
    }
    output_flush(lines->output);
}

struct trace_visitor call_lines_visitor(struct call_lines *lines)
{
    return (struct trace_visitor){.on_event = note_loss,
                                  .context = lines,
                                  .on_call = end_call,
                                  .on_idle = announce_long_calls};
}

void call_lines_deinit(struct call_lines *lines)
{
    vector_free(&lines->columns);
}
