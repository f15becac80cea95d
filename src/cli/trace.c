#include "cli/commands.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/record_output.h"
#include "cli/record_run.h"
#include "cli/target_options.h"

static const struct option live_options[] = {
    {.name = "min-time",
     .value_name = "TIME",
     .set = set_duration,
     .offset = offsetof(struct call_lines, min_time_ns),
     .help = "hide shorter calls, as in 50us"},
    {.name = "timestamp",
     .set = set_flag,
     .offset = offsetof(struct call_lines, shows_timestamps),
     .help = "show each line's time"},
    {0},
};

static const struct help help = {
    .description =
        "Usage: dwell trace [OPTIONS] REGEX (-- COMMAND... | -p PID)\n\n"
        "Prints each call of the functions that match, and with --follow-calls the calls\n"
        "below them, to standard error. With -o it records them for `dwell calls` instead.\n"
        "A call is shown when its thread is inside a match and its depth is at most N.\n",
    .examples = "  dwell trace --follow-calls 3 '^sqlite3_exec$' -- ./app\n"
                "  dwell trace --follow-calls 2 --duration 5s '^main\\.serve$' -p 4127\n"
                "  dwell trace --stack 4 '^fopen$' -- ./app\n"
                "  dwell trace --follow-calls 100 -o calls.dwell '^main$' -- ./app\n",
    .notes = "The exit status is as for `dwell record`.\n",
};

static struct error *complete(struct record_request *request, const struct call_lines *lines,
                              char **operands)
{
    struct record_options *options = &request->options;
    if (!*operands)
        return error_new("give a pattern for the functions to trace, and a command or -p PID");
    TRY(root_option->set(root_option, (char *)request + root_option->offset, *operands));
    if (options->output && (lines->min_time_ns || lines->shows_timestamps))
        return error_new(
            "with -o all calls are recorded; give --min-time and --timestamp to `dwell calls`");
    if (!options->output &&
        (options->cpu_period_ns || options->heap_period || options->counted.count))
        return error_new("samples need a file to go to; give -o");
    request->is_live = !options->output;
    return record_request_complete(request, operands + 1) ?: record_output_check(options);
}

int command_trace(char **arguments)
{
    struct record_request request = record_request_defaults(false);
    CLEANUP(output_deinit) struct output output = {.is_standard_error = true};
    CLEANUP(call_lines_deinit) struct call_lines lines = {&output};
    const struct option_table tables[] = {
        {.heading = "Calls", .options = call_options, .target = &request},
        {.heading = NULL, .options = live_options, .target = &lines},
        {.heading = "Recording", .options = record_options, .target = &request},
        {.heading = "Attaching", .options = target_options, .target = &request.options.targets},
        {0}};
    AUTO_COMMAND_LINE struct command_line line = {.operands_before_program = 1};
    struct error *error = options_parse(tables, arguments, true, &line);
    if (!error && !line.wants_help)
        error = complete(&request, &lines, line.operands.items);
    int status = error ? fail_usage(EXIT_RECORDER_FAILED, "trace", error)
                 : line.wants_help
                     ? print_help(&help, tables)
                     : run_recording(&request, request.options.output ? NULL : &lines);
    record_request_deinit(&request);
    return status;
}
