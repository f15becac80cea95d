#include <dwell.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/messages.h"

static const struct command {
    const char *name;
    int (*run)(char **arguments);
    int failure_status;
    const char *summary;
} commands[] = {
    {.name = "record",
     .run = command_record,
     .failure_status = EXIT_RECORDER_FAILED,
     .summary = "run a program, or attach to one, and record it"},
    {.name = "trace",
     .run = command_trace,
     .failure_status = EXIT_RECORDER_FAILED,
     .summary = "run a program, and follow the calls below a function"},
    {.name = "why",
     .run = command_why,
     .failure_status = EXIT_FAILED,
     .summary = "name the causes that make a recording's slow requests slow"},
    {.name = "web",
     .run = command_web,
     .failure_status = EXIT_FAILED,
     .summary = "browse a recording or profile: flame graph, timeline, requests"},
    {.name = "top",
     .run = command_top,
     .failure_status = EXIT_FAILED,
     .summary = "list the functions that cost the most"},
    {.name = "diff",
     .run = command_diff,
     .failure_status = EXIT_FAILED,
     .summary = "say what changed between runs, and whether it is more than noise"},
    {.name = "pprof",
     .run = command_pprof,
     .failure_status = EXIT_FAILED,
     .summary = "any report on a recording or profile, with pprof's options"},
    {.name = "calls",
     .run = command_calls,
     .failure_status = EXIT_FAILED,
     .summary = "replay a recording's calls, or sum them up"},
    {.name = "requests",
     .run = command_requests,
     .failure_status = EXIT_FAILED,
     .summary = "list a recording's requests, or show one in full"},
    {.name = "waits",
     .run = command_waits,
     .failure_status = EXIT_FAILED,
     .summary = "list what a recording's threads waited for, and who held it"},
    {.name = "processes",
     .run = command_processes,
     .failure_status = EXIT_FAILED,
     .summary = "list a recording's processes as a tree, with their times"},
    {.name = "stacks",
     .run = command_stacks,
     .failure_status = EXIT_FAILED,
     .summary = "show what each thread of a running process is doing now"},
    {.name = "metrics",
     .run = command_metrics,
     .failure_status = EXIT_FAILED,
     .summary = "show a recording's CPU, memory and GC over time"},
    {.name = "fetch",
     .run = command_fetch,
     .failure_status = EXIT_FAILED,
     .summary = "profile one request of a live service"},
    {.name = "events",
     .run = command_events,
     .failure_status = EXIT_FAILED,
     .summary = "list a recording's spans and notes, in order"},
    {.name = "check",
     .run = command_check,
     .failure_status = EXIT_FAILED,
     .summary = "check that a recording is whole, and its clock sound"},
    {.name = "export",
     .run = command_export,
     .failure_status = EXIT_FAILED,
     .summary = "write a recording for another viewer, or send it to a back end"},
    {.name = "doctor",
     .run = command_doctor,
     .failure_status = EXIT_FAILED,
     .summary = "say what works on this machine"},
};

static int failure_status = EXIT_FAILED;

static void on_exhaustion(void)
{
    static const char message[] = "dwell: out of memory\n";
    write_fully(STDERR_FILENO, message, sizeof message - 1);
    _exit(failure_status);
}

/* Or the first file that we open would take the place of one. A program still finds it closed. */
static void occupy_closed_streams(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void start_debug_log(void)
{
    const char *domains = getenv("DWELL_DEBUG");
    struct error *error = domains ? debug_log_start(domains, say_line) : NULL;
    if (error)
        say("warning: DWELL_DEBUG: %s", error->message);
    error_free(error);
}

static int print_overview(int descriptor, int status)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_string(&text, "dwell shows where a Linux program's time and memory go.\n\n"
                             "Usage: dwell COMMAND [OPTIONS] ...\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&text, "  %-11s%s\n", commands[i].name, commands[i].summary);
    buffer_add_string(
        &text, "\nExit status:\n"
               "  0         success\n"
               "  1         failure\n"
               "  2         wrong usage\n"
               "  3         a recording's timestamps contradict its order\n"
               "  4         diff found something worse than --fail-above allows\n"
               "  other     record and trace have the program's own, or 125 to 127 as env has\n"
               "\nEnvironment:\n"
               "  DWELL_DEBUG       log all, or by domain:\n"
               "                    unwind, symbols, modules, patch, inject, rings, waits, python\n"
               "  DWELL_DEBUG_PATH  folders of debug files, separated by colons\n"
               "\nExamples:\n"
               "  dwell record -- sqlite3 :memory: '.read query.sql'\n"
               "  dwell top recording.dwell\n\n"
               "`dwell COMMAND --help` says more; `dwell --version` gives the release.\n");
    return write_fully(descriptor, text.items, text.count) ? status : EXIT_FAILED;
}

static int run_command(const char *name, char **arguments)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            failure_status = commands[i].failure_status;
            return commands[i].run(arguments);
        }
    }
    struct error *error = error_new("unknown command \"%s\"", name);
    if (strcmp(name, "report") == 0)
        error = error_append(error, "; `dwell top` lists a recording's functions, and `dwell web` "
                                    "opens it in the browser");
    return fail_usage(EXIT_USAGE, "", error);
}

int main(int count, char **arguments)
{
    memory_on_exhaustion(on_exhaustion);
    occupy_closed_streams();
    start_debug_log();
    if (count < 2)
        return print_overview(STDERR_FILENO, EXIT_USAGE);
    const char *word = arguments[1] + strspn(arguments[1], "-");
    if (strcmp(word, "version") == 0)
        return fail_with(EXIT_FAILED, write_output(NULL, TEXT("dwell " DWELL_VERSION "\n")));
    if (strcmp(word, "help") != 0 && strcmp(word, "h") != 0)
        return run_command(arguments[1], arguments + 2);
    return count > 2 ? run_command(arguments[2], (char *[]){"--help", NULL})
                     : print_overview(STDOUT_FILENO, EXIT_OK);
}
