#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/record_run.h"

static int print_help(const struct option_table *tables)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_string(
        &text, "Usage: dwell record [OPTIONS] -- COMMAND...\n"
               "       dwell record [OPTIONS] -p PID\n\n"
               "Records where a program's CPU time and memory go, and the spans that it marks\n"
               "with <dwell.h>, in all its threads and the processes that it starts. Ctrl-C\n"
               "ends the recording, which is written to recording.dwell unless -o is given.\n");
    options_describe(tables, "--", &text);
    buffer_add_string(
        &text, "\nThe exit status is the program's, or 125 if dwell fails, 126 if the program\n"
               "cannot be run, 127 if it is not found.\n\n"
               "Examples:\n"
               "  dwell record -- sqlite3 :memory: '.read query.sql'\n"
               "  dwell record -o build.dwell --cpu=250 -- make -j8\n"
               "  dwell record --heap -- ./server\n"
               "  dwell record -p \"$(pidof redis-server)\" --duration 30s\n");
    return fail_with(EXIT_RECORDER_FAILED, write_output(NULL, buffer_text(&text)));
}

int command_record(char **arguments)
{
    struct record_request request = record_request_defaults(true);
    request.options.output = "recording.dwell";
    const struct option_table tables[] = {{"Options", record_options, &request},
                                          {"Calls", root_option, &request},
                                          {NULL, call_options, &request},
                                          {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, true, &line);
    if (!error && line.wants_help)
        return print_help(tables);
    if (!error)
        error = record_request_complete(&request, line.operands.items);
    return error ? fail_usage(EXIT_RECORDER_FAILED, "record", error)
                 : run_recording(&request, NULL);
}
