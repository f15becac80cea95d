#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/json.h"
#include "capture/dump/thread_dump.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/target_options.h"
#include "recording/waits.h"

enum {
    NAMED_THREADS = 4
};

struct stacks_request {
    struct targets targets;
    bool json;
};

static const struct option options[] = {
    {.name = "json",
     .set = set_flag,
     .offset = offsetof(struct stacks_request, json),
     .help = "print one JSON object for each thread"},
    {0},
};

static void write_json(struct buffer *out, pid_t pid, const struct dumped_thread *thread)
{
    struct json_writer json = json_begin_line(out);
    json_add_number(&json, "pid", pid);
    json_add_number(&json, "tid", thread->tid);
    if (thread->goroutine) {
        json_add_unsigned(&json, "goroutine", thread->goroutine);
        json_add_string(&json, "created_by", thread->creator);
    }
    json_add_string(&json, "thread", thread->name);
    json_add_string(&json, "state", thread->state);
    json_add_string(&json, "call", thread->call);
    json_add_string(&json, "on", thread->on);
    if (thread->holder_tid) {
        json_add_string(&json, "holder", thread->holder);
        json_add_number(&json, "holder_tid", thread->holder_tid);
    }
    json_add_flag(&json, "deadlock", thread->is_deadlocked);
    json_open(&json, "frames", '[');
    vector_each (frame, &thread->frames)
        json_add_string(&json, NULL, frame->function);
    json_end_line(&json);
}

/* What a process is stuck on comes first, and then what it is busy with. */
static int urgency_of(const struct dumped_thread *thread)
{
    return thread->is_deadlocked                                                 ? 0
           : strcmp(thread->state, "lock") == 0                                  ? 1
           : strcmp(thread->state, "running") == 0                               ? 2
           : !HAS_PREFIX(thread->state, "condition", "poll", "child", "channel") ? 3
                                                                                 : 4;
}

static int compare_situations(const struct dumped_thread *a, const struct dumped_thread *b)
{
    return COMPARE(urgency_of(a), urgency_of(b)) ?: COMPARE(a->stack, b->stack) ?: strcmp(a->state, b->state)
           ?: COMPARE(a->holder_tid, b->holder_tid) ?: COMPARE(!a->goroutine, !b->goroutine) ?: strcmp(a->creator, b->creator);
}

static int compare_threads(const void *left, const void *right)
{
    const struct dumped_thread *a = left;
    const struct dumped_thread *b = right;
    return compare_situations(a, b) ?: strcmp(a->on, b->on) ?: COMPARE(a->goroutine, b->goroutine) ?: COMPARE(a->tid, b->tid);
}

static void add_escaped(struct buffer *out, struct buffer *line)
{
    escape_printable(out, buffer_text(line));
    buffer_add_char(out, '\n');
    line->count = 0;
}

/* Threads with one stack may each wait on an object of their own, as on a connection. */
static void add_objects(struct buffer *line, const struct dumped_thread *first, size_t count)
{
    size_t objects = 0;
    for (size_t i = 0; i < count; i++)
        if (*first[i].on && (!i || strcmp(first[i].on, first[i - 1].on) != 0) &&
            objects++ < NAMED_THREADS)
            buffer_printf(line, "%s%s", objects > 1 ? ", " : " ", first[i].on);
    if (objects > NAMED_THREADS)
        buffer_printf(line, " and %zu more", objects - NAMED_THREADS);
}

static void write_group(struct buffer *out, const struct dumped_thread *first, size_t count)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%zu %s%s: %s%s", count, first->goroutine ? "goroutine" : "thread",
                  count == 1 ? "" : "s", first->is_deadlocked ? "DEADLOCK: " : "", first->state);
    add_objects(&line, first, count);
    if (first->holder_tid)
        buffer_printf(&line, ", held by %s (%d)", first->holder, first->holder_tid);
    add_escaped(out, &line);
    for (size_t i = 0; i < LESSER(count, NAMED_THREADS); i++)
        if (first->goroutine)
            buffer_printf(&line, "%s%" PRIu64, i ? ", " : "  goroutine ", first[i].goroutine);
        else
            buffer_printf(&line, "%s%s (%d)", i ? ", " : "  ", first[i].name, first[i].tid);
    if (count > NAMED_THREADS)
        buffer_printf(&line, " and %zu more", count - NAMED_THREADS);
    if (*first->creator)
        buffer_printf(&line, ", created by %s", first->creator);
    add_escaped(out, &line);
    vector_each (frame, &first->frames) {
        buffer_printf(&line, "    %s", frame->function);
        if (*frame->file && frame->line)
            buffer_printf(&line, "  %s:%u", path_base(frame->file), frame->line);
        add_escaped(out, &line);
    }
}

static void write_text(struct buffer *out, struct thread_dump *dump)
{
    vector_sort(&dump->threads, compare_threads);
    const struct dumped_thread *first = dump->threads.items;
    vector_each (thread, &dump->threads) {
        if (thread < &vector_last(&dump->threads) && compare_situations(thread, thread + 1) == 0)
            continue;
        buffer_add_string(out, first == dump->threads.items ? "" : "\n");
        write_group(out, first, (size_t)(thread + 1 - first));
        first = thread + 1;
    }
}

static void write_heading(struct buffer *out, pid_t pid)
{
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_string(out, out->count ? "\n" : "");
    buffer_printf(&line, "== %s (process %d", name ?: "?", pid);
    pid_t inner = proc_inner_id(pid, pid);
    if (inner && inner != pid)
        buffer_printf(&line, ", %d in its namespace", inner);
    buffer_add_char(&line, ')');
    add_escaped(out, &line);
}

static void write_process(struct buffer *out, bool as_json, pid_t pid, struct thread_dump *dump)
{
    vector_each (line, &dump->warnings.lines) {
        /* It is the answer, and no remark on it. */
        if (as_json || !starts_with(*line, DEADLOCK_NOTICE)) {
            say("warning: %s", *line);
            continue;
        }
        escape_printable(out, text_of(*line));
        buffer_add_string(out, "\n\n");
    }
    if (as_json)
        vector_each (thread, &dump->threads)
            write_json(out, pid, thread);
    else
        write_text(out, dump);
}

static struct error *show(struct stacks_request *request)
{
    AUTO_VECTOR u32_vector pids = {0};
    TRY(targets_check(&request->targets));
    targets_list(&request->targets, &pids);
    CLEANUP(module_cache_deinit) struct module_cache modules;
    module_cache_init(&modules);
    AUTO_BUFFER struct buffer out = {0};
    vector_each (entry, &pids) {
        pid_t pid = (pid_t)*entry;
        CLEANUP(thread_dump_deinit) struct thread_dump dump;
        struct error *error = thread_dump_take(&dump, pid, &modules);
        if (error && targets_name(&request->targets, pid))
            return error;
        if (error && kill(pid, 0) != 0 && errno == ESRCH) {
            error_free(error);
        } else if (error) {
            say("warning: %s", error->message);
            error_free(error);
        } else {
            if (pids.count > 1 && !request->json)
                write_heading(&out, pid);
            write_process(&out, request->json, pid, &dump);
        }
    }
    return out.count ? write_output(NULL, buffer_text(&out))
                     : error_new("there is no process that can be read");
}

int command_stacks(char **arguments)
{
    static const struct help help = {
        .description =
            "Usage: dwell stacks [OPTIONS] (-p PID[,PID...] | --cgroup PATH)\n\n"
            "Shows what each thread or goroutine of a running process is doing now: its stack,\n"
            "what it waits for, and who holds that. Equal stacks are grouped. Nothing is "
            "stopped.\n",
        .examples = "  dwell stacks -p 1234\n"
                    "  dwell stacks --json -p 1234 | jq -r .state | sort | uniq -c\n"};
    struct stacks_request request = {.targets = DEFAULT_TARGETS};
    const struct option_table tables[] = {
        {.heading = "Options", .options = options, .target = &request},
        {.heading = NULL, .options = target_options, .target = &request.targets},
        {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && !line.wants_help && (line.operands.count || !targets_are_given(&request.targets)))
        error = error_new("give a running process, as -p PID, or --cgroup PATH");
    int status = error             ? fail_usage(EXIT_USAGE, "stacks", error)
                 : line.wants_help ? print_help(&help, tables)
                                   : fail_with(EXIT_FAILED, show(&request));
    targets_deinit(&request.targets);
    return status;
}
