#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "report/metric_table.h"

struct metric_listing {
    bool as_json;
    int64_t pid; /* 0: all */
    size_t periods;
    struct output output;
    struct metric_history history;
};

static void listing_deinit(struct metric_listing *listing)
{
    output_deinit(&listing->output);
    metric_history_deinit(&listing->history);
}

static bool add_period(void *context, const struct metric_period *period)
{
    struct metric_listing *listing = context;
    if (listing->pid && listing->pid != period->metrics->pid)
        return true;
    listing->periods++;
    if (!listing->as_json)
        return metric_history_add(&listing->history, period);
    metric_period_write_json(&listing->output.pending, period);
    return output_flow(&listing->output);
}

static struct error *list(struct metric_listing *listing, const struct trace_command *command)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    TRY(output_init(&listing->output, NULL));
    struct error *error = metrics_read(command->input.bytes, add_period, listing, &warnings);
    vector_each (line, &warnings.lines)
        say("warning: %s: %s", command->path, *line);
    TRY(error_wrap(error, "%s", command->path));
    if (!listing->periods)
        say("%s has no metrics%s", command->path,
            listing->pid ? " of that process" : ": `dwell record --metrics=1s` takes them");
    vector_each (process, &listing->history.processes) {
        if (process != listing->history.processes.items)
            buffer_add_char(&listing->output.pending, '\n');
        metric_table_write(&listing->output.pending, &listing->history, process);
        if (!output_flow(&listing->output))
            break;
    }
    return output_finish(&listing->output);
}

int command_metrics(char **arguments)
{
    static const struct option options[] = {
        {.name = "pid",
         .value_name = "PID",
         .set = set_integer,
         .offset = offsetof(struct metric_listing, pid),
         .help = "show only this process"},
        {0},
    };
    CLEANUP(listing_deinit) struct metric_listing listing = {0};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "metrics",
        .description =
            "Usage: dwell metrics [--json] [--pid PID] FILE...\n\n"
            "Shows each process's metrics as a table with sparklines: CPU, memory and I/O, and\n"
            "where they were recorded, allocation, garbage collection and the program's own.\n"
            "With --json, each period of each process is a line.\n",
        .examples = "  dwell metrics recording.dwell\n"
                    "  dwell metrics --json recording.dwell | jq -c .points\n",
        .options = options,
        .settings = &listing,
        .prints_json = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        !trace_command_open(&command, &status))
        return status;
    listing.as_json = command.json;
    return fail_with(EXIT_FAILED, list(&listing, &command));
}
