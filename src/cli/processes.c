#include <sys/wait.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "profile/units.h"
#include "recording/reader.h"
#include "timeline/process_tree.h"

enum {
    DEEPEST_INDENT = 20,
    SHOWN_COMMAND = 120,
    /* A tree of more rows than this ends with those that used the most. */
    LONG_TREE = 30,
    NAMED_BUSIEST = 5,
};

struct process_listing {
    int64_t most_rows; /* of the busiest; 0: the whole tree */
    bool is_wide;
    struct process_tree tree;
    struct output output;
};

static void listing_deinit(struct process_listing *listing)
{
    process_tree_deinit(&listing->tree);
    output_deinit(&listing->output);
}

static struct error *set_count(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, 1, INT32_MAX, field);
}

static void write_json(struct process_listing *listing, const struct chunk_process *process)
{
    const struct string_table *strings = &listing->tree.strings;
    struct json_writer json = json_begin_line(&listing->output.pending);
    json_add_unsigned(&json, "pid", process->pid);
    json_add_unsigned(&json, "inner_pid", process->inner_pid ?: process->pid);
    json_add_unsigned(&json, "parent", process->parent);
    json_add_text(&json, "name", string_table_text(strings, process->name));
    json_add_text(&json, "command", string_table_text(strings, process->command));
    json_add_number(&json, "start_ns", process->begin_ns);
    json_add_number(&json, "duration_ns", process->end_ns - process->begin_ns);
    json_add_number(&json, "cpu_ns", process->cpu_ns);
    json_add_flag(&json, "was_running", process->flags & PROCESS_WAS_RUNNING);
    json_add_flag(&json, "ended", process->flags & PROCESS_HAS_ENDED);
    json_add_flag(&json, "rough", process->flags & PROCESS_TIMES_ARE_ROUGH);
    int status = process->status;
    if (process->flags & PROCESS_HAS_STATUS)
        json_add_number(&json, WIFSIGNALED(status) ? "signal" : "status",
                        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    json_end_line(&json);
}

/* A compiler's file comes after its options, so it is the middle that is left out. */
static void add_command(struct buffer *out, struct text command, bool is_wide)
{
    if (is_wide || text_width(command) <= SHOWN_COMMAND) {
        escape_printable(out, command);
        return;
    }
    escape_printable(out, text_head(command, SHOWN_COMMAND / 2));
    buffer_add_string(out, "…");
    struct text skipped = text_head(command, text_width(command) - SHOWN_COMMAND / 2);
    escape_printable(out, text_between(text_end(skipped), text_end(command)));
}

static void write_row(struct process_listing *listing, const struct chunk_process *process,
                      uint32_t depth)
{
    struct buffer *out = &listing->output.pending;
    AUTO_FREE char *end = process_describe_end(process);
    AUTO_FREE char *lifetime =
        format_string("%s%s", process->flags & PROCESS_TIMES_ARE_ROUGH ? "~" : "",
                      format_value(process->end_ns - process->begin_ns, "ns", "auto").text);
    AUTO_FREE char *pid = process->inner_pid
                              ? format_string("%u/%u", process->pid, process->inner_pid)
                              : format_string("%u", process->pid);
    buffer_printf(out, "%9s %9s %9s %7s %8s  %*s",
                  process->flags & PROCESS_WAS_RUNNING
                      ? "before"
                      : format_value(process->begin_ns, "ns", "auto").text,
                  lifetime, format_value(process->cpu_ns, "ns", "auto").text, end, pid,
                  2 * (int)LESSER(depth, DEEPEST_INDENT), "");
    const struct string_table *strings = &listing->tree.strings;
    buffer_add_string(out, process->command ? "" : "[");
    add_command(out, string_table_text(strings, process->command ?: process->name),
                listing->is_wide);
    buffer_add_string(out, process->command ? "\n" : "]\n");
}

static void write_rows(struct process_listing *listing, bool as_json, size_t count, bool is_tree)
{
    if (!as_json)
        buffer_printf(&listing->output.pending, "%9s %9s %9s %7s %8s  command\n", "start",
                      "lifetime", "cpu", "status", "pid");
    for (size_t i = 0;
         i < LESSER(count, listing->tree.processes.count) && output_flow(&listing->output); i++) {
        const struct listed_process *process = &listing->tree.processes.items[i];
        if (as_json)
            write_json(listing, &process->record);
        else
            write_row(listing, &process->record, is_tree ? process->depth : 0);
    }
}

static int busiest_first(const void *left, const void *right)
{
    const struct chunk_process *a = &((const struct listed_process *)left)->record;
    const struct chunk_process *b = &((const struct listed_process *)right)->record;
    return COMPARE(b->cpu_ns, a->cpu_ns) ?: COMPARE(a->begin_ns, b->begin_ns);
}

static struct error *read_tree(struct process_tree *tree, const struct trace_command *command)
{
    struct text bytes = command->input.bytes;
    if (!recording_is_within(bytes) && !recording_starts(bytes))
        return error_new("it is not a recording");
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, &warnings);
    while (recording_reader_next(&reader))
        process_tree_add_chunk(tree, &reader.chunk);
    struct error *error = recording_reader_finish(&reader);
    vector_each (line, &warnings.lines)
        say("warning: %s: %s", command->path, *line);
    return error;
}

static struct error *list(struct process_listing *listing, const struct trace_command *command)
{
    struct process_tree *tree = &listing->tree;
    TRY(output_init(&listing->output, NULL));
    TRY(error_wrap(read_tree(tree, command), "%s", command->path));
    if (!tree->processes.count) {
        say("%s lists no processes: `dwell record` does, from release 2.0", command->path);
        return NULL;
    }
    process_tree_arrange_in_time(tree);
    process_tree_arrange_by_parent(tree);
    bool is_rough = false;
    vector_each (process, &tree->processes)
        is_rough |= process->record.flags & PROCESS_TIMES_ARE_ROUGH;
    if (is_rough)
        say("warning: %s: without perf events, times with a ~ are rough, and short processes may "
            "be missing",
            command->path);
    if (!listing->most_rows)
        write_rows(listing, command->json, SIZE_MAX, true);
    vector_sort(&tree->processes, busiest_first);
    if (listing->most_rows) {
        write_rows(listing, command->json, (size_t)listing->most_rows, false);
    } else if (!command->json && tree->processes.count > LONG_TREE) {
        buffer_printf(&listing->output.pending, "\nOf these %zu, the most CPU time went to:\n",
                      tree->processes.count);
        write_rows(listing, false, NAMED_BUSIEST, false);
    }
    return output_finish(&listing->output);
}

int command_processes(char **arguments)
{
    static const struct option options[] = {
        {.name = "busiest",
         .value_name = "N",
         .set = set_count,
         .offset = offsetof(struct process_listing, most_rows),
         .help = "show only the N that used the most CPU time"},
        {.name = "wide",
         .set = set_flag,
         .offset = offsetof(struct process_listing, is_wide),
         .help = "show long command lines whole"},
        {0},
    };
    CLEANUP(listing_deinit) struct process_listing listing = {0};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "processes",
        .description =
            "Usage: dwell processes [OPTIONS] [FILE...]\n\n"
            "Lists a recording's processes as a tree, each with its start, lifetime, own CPU\n"
            "time, exit status and command line.\n",
        .examples = "  dwell record -- make -j8 && dwell processes --busiest 10\n"
                    "  dwell processes --json build.dwell | jq 'select(.status != 0)'\n",
        .options = options,
        .settings = &listing,
        .prints_json = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        !trace_command_open(&command, &status))
        return status;
    return fail_with(EXIT_FAILED, list(&listing, &command));
}
