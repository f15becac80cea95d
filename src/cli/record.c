#include "cli/commands.h"
#include "cli/continuous_options.h"
#include "cli/fleet_options.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/record_output.h"
#include "cli/record_run.h"
#include "cli/target_options.h"

static const struct help help = {
    .description = "Usage: dwell record [OPTIONS] -- COMMAND...\n"
                   "       dwell record [OPTIONS] (-p PID[,PID...] | --cgroup PATH)\n\n"
                   "Records where a program's CPU time and memory go, and the spans that it marks\n"
                   "with <dwell.h>, in all its threads and the processes that it starts. Ctrl-C\n"
                   "ends the recording, which is written to recording.dwell unless -o is given.\n",
    .examples = "  dwell record -- sqlite3 :memory: '.read query.sql'\n"
                "  dwell record -o build.dwell --cpu=250 -- make -j8\n"
                "  dwell record --requests -p \"$(pidof server)\" --duration 1m\n"
                "  dwell record --request '^handle_job$' --span '^query$@2' -- ./worker\n"
                "  dwell record --heap -- ./server\n"
                "  dwell record --period 1m --keep 60 -o recordings -- ./server\n"
                "  dwell record --last 30s --slow 500ms -- ./server\n"
                "  dwell record --pyroscope http://localhost:4040 --tag env=prod -- ./server\n"
                "  dwell record -p \"$(pidof redis-server)\" --duration 30s\n"
                "  dwell record --heap --cgroup /system.slice/nginx.service\n",
    .notes = "The exit status is the program's, or 125 if dwell fails, 126 if the program\n"
             "cannot be run, 127 if it is not found.\n",
};

static const struct option_habit perf_habits[] = {
    {.word = "-F", .advice = "the rate is --cpu=HZ"},
    {.word = "--freq", .advice = "the rate is --cpu=HZ"},
    {.word = "-g", .advice = "whole stacks are always recorded, so leave it out"},
    {.word = "--call-graph", .advice = "whole stacks are always recorded, so leave it out"},
    {.word = "-a",
     .advice = "dwell records services and not the whole system: give -p PID or --cgroup PATH"},
    {.word = "-e", .advice = "CPU time is always sampled; for more, give --event NAME"},
    {0},
};

static struct error *complete(struct record_request *request, char *const *command)
{
    TRY(record_request_complete(request, command));
    TRY(fleet_options_check(&request->fleet));
    TRY(continuous_options_complete(&request->options, fleet_is_wanted(&request->fleet)));
    return record_output_check(&request->options);
}

int command_record(char **arguments)
{
    struct record_request request = record_request_defaults(true);
    const struct option_table tables[] = {
        {.heading = "Options", .options = record_options, .target = &request},
        {.heading = "Attaching", .options = target_options, .target = &request.options.targets},
        {.heading = "Requests", .options = request_options, .target = &request},
        {.heading = "Calls", .options = root_option, .target = &request},
        {.heading = NULL, .options = call_options, .target = &request},
        {.heading = "Running for long",
         .options = continuous_options,
         .target = &request.options.continuous},
        {.heading = "Back ends", .options = fleet_options, .target = &request.fleet},
        {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    line.habits = perf_habits;
    struct error *error = options_parse(tables, arguments, true, &line);
    if (!error && !line.wants_help)
        error = complete(&request, line.operands.items);
    int status = error             ? fail_usage(EXIT_RECORDER_FAILED, "record", error)
                 : line.wants_help ? print_help(&help, tables)
                                   : run_recording(&request, NULL);
    fleet_options_deinit(&request.fleet);
    record_request_deinit(&request);
    return status;
}
