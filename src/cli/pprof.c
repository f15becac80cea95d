#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "profile/from_recording.h"
#include "profile/names.h"
#include "recording/reader.h"
#include "report/report.h"

struct request {
    const struct report_kind *kind;
    const char *output;
    struct time_window window;
    struct report_settings settings;
};

static struct error *set_report(const struct option *option, void *field, const char *value)
{
    (void)value;
    const struct report_kind **kind = field;
    if (*kind && (*kind)->write != ((const struct report_kind *)option->data)->write)
        return error_new("there is already a report, -%s", (*kind)->name);
    *kind = option->data;
    return NULL;
}

static struct error *set_cum(const struct option *option, void *field, const char *value)
{
    bool on;
    TRY(set_flag(option, &on, value));
    *(int *)field = on ? SORT_CUM : SORT_FLAT;
    return NULL;
}

static struct error *set_lines(const struct option *option, void *field, const char *value)
{
    bool on;
    TRY(set_flag(option, &on, value));
    *(int *)field = on ? BY_LINE : BY_FUNCTION;
    return NULL;
}

#define FIELD(name) offsetof(struct request, name)

static const struct option request_options[] = {
    {"output", "FILE", set_text, FIELD(output), "write the report to FILE", NULL},
    {"sample_index", "TYPE", set_text, FIELD(settings.sample_index), "samples or cpu", NULL},
    {"cum", NULL, set_cum, FIELD(settings.sort), "sort by cost with callees", NULL},
    {"lines", NULL, set_lines, FIELD(settings.granularity), "a row for each source line", NULL},
    {"nodecount", "N", set_integer, FIELD(settings.node_count), "show at most N rows", NULL},
    {"nodefraction", "F", set_real, FIELD(settings.node_fraction), "hide rows below F of the total",
     NULL},
    {"unit", "UNIT", set_text, FIELD(settings.unit), "show figures in this unit, such as ms", NULL},
    {"from", "TIME", set_duration, FIELD(window.from_ns), "use a recording from this time on",
     NULL},
    {"to", "TIME", set_duration, FIELD(window.to_ns), "use a recording up to this time", NULL},
    {0},
};

static struct error *load(const char *path, const struct request *request, struct profile *profile,
                          struct warnings *warnings)
{
    CLEANUP(input_deinit) struct input input;
    TRY(input_init(&input, path, (size_t)1 << 30));
    if (!recording_starts(input.bytes) && !recording_is_within(input.bytes))
        return error_new("not a recording");
    TRY(profile_from_recording(profile, input.bytes, request->window, warnings));
    profile_demangle(profile, DEMANGLE_SHORT, false);
    return profile_validate(profile);
}

static struct error *run(const char *path, const struct request *request, struct warnings *warnings)
{
    if ((request->kind->traits & REPORT_IS_BINARY) && !request->output && isatty(STDOUT_FILENO))
        return error_new("-%s is not for a terminal; use -output", request->kind->name);
    AUTO_PROFILE struct profile profile;
    profile_init(&profile);
    struct warnings own = {0};
    struct error *error = load(path, request, &profile, &own);
    vector_each (line, &own.lines)
        warnings_add(warnings, "%s: %s", path, *line);
    warnings_deinit(&own);
    TRY(error_wrap(error, "%s", path));
    AUTO_BUFFER struct buffer out = {0};
    TRY(report_generate(request->kind, &profile, &request->settings, warnings, &out));
    return write_output(request->output, buffer_text(&out));
}

static int analyse(const char *command, char **arguments, const struct report_kind *kind)
{
    struct request request = {.kind = kind, .settings = DEFAULT_REPORT_SETTINGS};
    AUTO_VECTOR VECTOR(struct option) reports = {0};
    for (kind = report_kinds; kind->name; kind++)
        vector_push(&reports, {kind->name, NULL, set_report, FIELD(kind), kind->help, kind});
    vector_push(&reports, {0});
    const struct option_table tables[] = {
        {"Reports", reports.items, &request}, {"Options", request_options, &request}, {0}};
    AUTO_VECTOR struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && line.wants_help) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_printf(&text, "Usage: dwell %s [OPTIONS] FILE\n", command);
        options_describe(tables, "-", &text);
        buffer_add_string(&text, "\nExamples:\n  dwell top -cum recording.dwell\n"
                                 "  dwell pprof -proto -output cpu.pb.gz recording.dwell\n");
        return fail_with(EXIT_FAILED, write_output(NULL, buffer_text(&text)));
    }
    if (error)
        return fail_usage(EXIT_USAGE, command, error);
    if (line.operands.count != 1 || !request.kind)
        return fail_usage(EXIT_USAGE, command, error_new("give one report and one recording"));
    struct warnings warnings = {0};
    error = run(line.operands.items[0], &request, &warnings);
    say_warnings(&warnings);
    return fail_with(EXIT_FAILED, error);
}

int command_pprof(char **arguments)
{
    return analyse("pprof", arguments, NULL);
}

int command_top(char **arguments)
{
    return analyse("top", arguments, report_kind_named("top"));
}
