#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "export/export.h"

enum {
    NO_FORMAT = -1,
    CHROME,
    SPEEDSCOPE,
    OWNER_ONLY = 0600 /* it has the recording's notes */
};

static const char *const format_names[] = {[CHROME] = "chrome", [SPEEDSCOPE] = "speedscope", NULL};

struct export_settings {
    int format;
    const char *output;
};

#define FIELD(name) offsetof(struct export_settings, name)

static const struct option options[] = {
    {"format", "FORMAT", set_choice, FIELD(format),
     "chrome (for Perfetto: spans, notes, flows) or speedscope (spans, samples)", format_names},
    {"o", "FILE", set_text, FIELD(output), "write to FILE, and not to standard output"},
    {"output", "FILE", set_text, FIELD(output), NULL},
    {0},
};

static struct error *check_settings(const struct export_settings *settings, const char *path)
{
    struct stat in;
    struct stat out;
    if (settings->format == NO_FORMAT)
        return error_new("give --format chrome or --format speedscope");
    if (settings->output && stat(path, &in) == 0 && stat(settings->output, &out) == 0 &&
        in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        return error_new("-o names the recording itself");
    return NULL;
}

static struct error *write_export(const struct export_settings *settings,
                                  const struct trace_command *command)
{
    CLEANUP(output_deinit) struct output output;
    TRY(output_init(&output, settings->output, OWNER_ONLY));
    struct export_job job = {path_base(command->path), &command->input, &command->findings,
                             &output};
    if (!command->findings.events && settings->format == CHROME)
        say("warning: %s has no spans; --format speedscope has its samples", command->path);
    TRY(error_wrap((settings->format == CHROME ? export_chrome : export_speedscope)(&job), "%s",
                   command->path));
    return output_finish(&output);
}

int command_export(char **arguments)
{
    struct export_settings settings = {NO_FORMAT};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "export",
        .description = "Usage: dwell export --format FORMAT [OPTIONS] FILE\n\n"
                       "Writes a recording in another tool's format. For pprof's, and for folded\n"
                       "stacks, see `dwell pprof -proto` and `-folded`.\n",
        .examples = "  dwell export --format chrome -o trace.json recording.dwell\n"
                    "  dwell export --format speedscope recording.dwell > speedscope.json\n",
        .options = options,
        .settings = &settings,
        .draws_time = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        (status = fail_usage(EXIT_USAGE, command.name, check_settings(&settings, command.path))) ||
        !trace_command_vet(&command, NULL, &status))
        return status;
    return fail_with(EXIT_FAILED, write_export(&settings, &command));
}
