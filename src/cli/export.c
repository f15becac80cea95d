#include "export/export.h"

#include <unistd.h>

#include "base/files_read.h"
#include "cli/commands.h"
#include "cli/export_page.h"
#include "cli/fleet_options.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "export/fleet/back_end.h"
#include "recording/destination.h"

enum {
    NO_FORMAT = -1,
    CHROME,
    SPEEDSCOPE,
    HTML,
    RECORDING,
    FIRST_BACK_END
};

static const char *const format_names[] = {[CHROME] = "chrome",
                                           [SPEEDSCOPE] = "speedscope",
                                           [HTML] = "html",
                                           [RECORDING] = "dwell",
                                           [FIRST_BACK_END + PYROSCOPE] = "pyroscope",
                                           [FIRST_BACK_END + DATADOG] = "datadog",
                                           [FIRST_BACK_END + OTLP] = "otlp",
                                           NULL};

struct export_settings {
    int format;
    const char *output;
    const char *url;
    struct fleet_options fleet;
    struct page_export page;
};

static void export_settings_deinit(struct export_settings *settings)
{
    fleet_options_deinit(&settings->fleet);
}

#define FIELD(name) offsetof(struct export_settings, name)

static const struct option options[] = {
    {.name = "format",
     .value_name = "FORMAT",
     .set = set_choice,
     .offset = FIELD(format),
     .help = "html, chrome, speedscope or dwell, for a file; pyroscope, datadog or otlp, to send",
     .data = format_names},
    {.name = "o",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(output),
     .help = "write to FILE, and not to standard output"},
    {.name = "output", .value_name = "FILE", .set = set_text, .offset = FIELD(output)},
    {.name = "with",
     .value_name = "PART,...",
     .set = set_saved_parts,
     .offset = FIELD(page.parts),
     .help = "html: also hold notes, source or commands"},
    {.name = "diff_base",
     .value_name = "SOURCE",
     .set = set_text,
     .offset = FIELD(page.base),
     .help = "html: show the difference from this"},
    {.name = "url",
     .value_name = "URL|env",
     .set = set_text,
     .offset = FIELD(url),
     .help = "where to send it"},
    FLEET_SENDER_OPTIONS(FIELD(fleet)),
    {0},
};

static struct error *check_settings(struct export_settings *settings)
{
    if (settings->format == NO_FORMAT)
        return error_new(
            "give --format: html, chrome, speedscope, dwell, pyroscope, datadog or otlp");
    struct saved_parts parts = settings->page.parts;
    if (settings->format != HTML &&
        (settings->page.base || parts.notes || parts.source || parts.commands))
        return error_new("--with and --diff_base are for --format html");
    if (settings->page.base)
        files_read_add_source(settings->page.base);
    bool is_sent = settings->format >= FIRST_BACK_END;
    if (is_sent ? !settings->url || settings->output : settings->url != NULL)
        return error_new(is_sent ? "--format %s is sent: give --url URL, and no -o"
                                 : "--format %s is a file, and takes no --url",
                         format_names[settings->format]);
    if (is_sent)
        settings->fleet.urls[settings->format - FIRST_BACK_END] = settings->url;
    TRY(fleet_options_check(&settings->fleet));
    if (settings->format == RECORDING && output_is_standard(settings->output) &&
        isatty(STDOUT_FILENO))
        return error_new("--format dwell is not text: give -o FILE");
    return settings->format == RECORDING ? NULL : check_report_path(settings->output);
}

static struct error *write_export(const struct export_settings *settings,
                                  const struct trace_command *command)
{
    CLEANUP(output_deinit) struct output output;
    TRY(output_init(&output, settings->output));
    struct export_job job = {.name = path_base(command->path),
                             .input = &command->input,
                             .findings = &command->findings,
                             .output = &output};
    if (!command->findings.events && settings->format == CHROME)
        say("warning: %s has no spans; --format speedscope has its samples", command->path);
    TRY(error_wrap((settings->format == CHROME ? export_chrome : export_speedscope)(&job), "%s",
                   command->path));
    return output_finish(&output);
}

/* As the recorder does, it keeps an earlier recording at that path, and replaces no other file. */
static struct error *write_recording(const char *path, struct text bytes)
{
    if (output_is_standard(path))
        return write_output(path, bytes);
    TRY(check_replaceable(path));
    CLEANUP(recording_destination_deinit) struct recording_destination destination;
    TRY(recording_destination_init(&destination, path));
    if (!write_fully(destination.file.descriptor, bytes.start, bytes.length))
        return error_from_errno("cannot write %s", path);
    TRY(recording_destination_publish(&destination));
    return recording_destination_finish(&destination, NULL);
}

int command_export(char **arguments)
{
    CLEANUP(export_settings_deinit) struct export_settings settings = {NO_FORMAT};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "export",
        .notice_scope = AFFECTS_EVERYTHING & ~AFFECTS_NO_FIGURES,
        .description =
            "Usage: dwell export --format FORMAT [OPTIONS] FILE\n\n"
            "Writes a recording or profile as a page that needs no server (html), or a recording\n"
            "for Perfetto (chrome: spans, calls, notes, flows, waits) or for speedscope (spans,\n"
            "samples, waits), or sends it to a back end. `dwell` makes a recording, with its\n"
            "symbols, of a perf.data or a Go trace. For pprof's format, and for folded\n"
            "stacks, see `dwell pprof -proto` and `-folded`.\n",
        .examples = "  dwell export --format html -o slow.html recording.dwell\n"
                    "  dwell export --format chrome -o trace.json recording.dwell\n"
                    "  dwell export --format speedscope recording.dwell > speedscope.json\n"
                    "  dwell export --format otlp --url http://localhost:4318 recordings\n",
        .options = options,
        .settings = &settings,
        .draws_time = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        (status = fail_usage(EXIT_USAGE, command.name, check_settings(&settings))))
        return status;
    if (settings.format == HTML)
        return fail_with(
            EXIT_FAILED,
            export_page(&settings.page,
                        (source_vector){(const char **)command.paths.items, command.paths.count},
                        command.repair_clock, settings.output));
    /* Profiles need no order. */
    bool is_profile = settings.url && !settings.fleet.urls[OTLP];
    if (!(is_profile || settings.format == RECORDING ? trace_command_scan
                                                     : trace_command_vet)(&command, NULL, &status))
        return status;
    if (settings.format == RECORDING)
        return fail_with(EXIT_FAILED, write_recording(settings.output, command.input.bytes));
    return fail_with(EXIT_FAILED, settings.url ? back_end_send_recording(&settings.fleet,
                                                                         &command.input, say_line)
                                               : write_export(&settings, &command));
}
