#include "base/curl.h"
#include "base/file.h"
#include "base/http_server.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "capture/inject/pause.h"
#include "capture/probes.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/messages.h"

static struct error *probe_graphviz(void)
{
    AUTO_BUFFER struct buffer drawing = {0};
    return error_append(
        subprocess_run((const char *[]){"dot", "-Tsvg", NULL}, TEXT("digraph {}"), &drawing),
        " (`sudo apt install graphviz`)");
}

static struct error *probe_client(void)
{
    return error_append(curl_load(), " (`sudo apt install libcurl4`)");
}

static struct error *probe_server(void)
{
    return error_append(http_server_load(), " (`sudo apt install libmicrohttpd12`)");
}

static const struct {
    const char *name;
    struct error *(*probe)(void);
    const char *use;
} checks[] = {
    {.name = "installation", .probe = probe_installation, .use = "dwell's own libraries"},
    {.name = "kernel",
     .probe = probe_kernel,
     .use = "Linux " OLDEST_KERNEL " or later, for everything"},
    {.name = "preloading",
     .probe = probe_preloading,
     .use = "the timer sampler, --heap, and calls in dynamic programs"},
    {.name = "cpu_timers", .probe = probe_cpu_timers, .use = "the timer sampler"},
    {.name = "perf_events",
     .probe = probe_perf_events,
     .use = "the cheapest and most exact CPU samples, of any program"},
    {.name = "kernel_samples",
     .probe = probe_kernel_samples,
     .use = "who called the kernel, in those samples"},
    {.name = "ptrace",
     .probe = tracee_try_on_child,
     .use = "the ptrace sampler, and calls in static and Go programs"},
    {.name = "attach",
     .probe = probe_attaching,
     .use = "calls, and the stacks of waits, in a running process of yours"},
    {.name = "clock", .probe = probe_clock, .use = "the cheapest timestamps"},
    {.name = "graphviz", .probe = probe_graphviz, .use = "call graphs"},
    {.name = "http_client",
     .probe = probe_client,
     .use = "URLs, dwell fetch, and sending to back ends"},
    {.name = "http_server", .probe = probe_server, .use = "dwell web and --listen"},
};

static void add_result(struct buffer *out, size_t index, const struct error *error, bool as_json)
{
    if (!as_json) {
        buffer_printf(out, "%-4s%-16s%s\n", error ? "NO" : "ok", checks[index].name,
                      checks[index].use);
        if (error)
            buffer_printf(out, "%20s%s\n", "", error->message);
        return;
    }
    struct json_writer json = json_begin_line(out);
    json_add_string(&json, "name", checks[index].name);
    json_add_flag(&json, "works", !error);
    json_add_string(&json, "needed_for", checks[index].use);
    if (error)
        json_add_string(&json, "reason", error->message);
    json_end_line(&json);
}

int command_doctor(char **arguments)
{
    static const struct option options[] = {
        {.name = "json", .set = set_flag, .offset = 0, .help = "print one JSON object a line"},
        {0}};
    static const struct help help = {
        "Usage: dwell doctor [--json]\n\n"
        "Says what works on this machine for this user, and how to enable the rest.\n"
        "The exit status is 1 only if dwell's own installation is incomplete.\n",
        "  dwell doctor\n"};
    bool as_json = false;
    const struct option_table tables[] = {
        {.heading = "Options", .options = options, .target = &as_json}, {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *misuse = options_parse(tables, arguments, false, &line);
    if (!misuse && line.wants_help)
        return print_help(&help, tables);
    if (misuse || line.operands.count)
        return fail_usage(EXIT_USAGE, "doctor", misuse ?: error_new("it takes no operands"));

    AUTO_BUFFER struct buffer out = {0};
    int status = EXIT_OK;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct error *error = checks[i].probe();
        add_result(&out, i, error, as_json);
        if (error && checks[i].probe == probe_installation)
            status = EXIT_FAILED;
        error_free(error);
    }
    return fail_with(EXIT_FAILED, write_output(NULL, buffer_text(&out))) ?: status;
}
