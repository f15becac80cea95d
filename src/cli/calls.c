#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "report/call_lines.h"
#include "report/call_list.h"
#include "report/call_profile.h"
#include "report/call_summary.h"
#include "report/report.h"

struct replay {
    bool summarizes;
    bool draws_flame;
    bool writes_profile;
    bool lists_unhooked;
    bool json;
    struct call_lines lines;
    struct call_list list;
    struct call_summary summary;
    struct call_profile paths;
    uint64_t unhooked;
    struct output output;
};

#define FIELD(name) offsetof(struct replay, name)

static const struct option options[] = {
    {.name = "summary",
     .set = set_flag,
     .offset = FIELD(summarizes),
     .help = "count, total and self time and percentiles for each function"},
    {.name = "flame",
     .set = set_flag,
     .offset = FIELD(draws_flame),
     .help = "print a flame graph of the traced time, as SVG"},
    {.name = "proto",
     .set = set_flag,
     .offset = FIELD(writes_profile),
     .help = "print the same as a profile, for `dwell web` or `dwell pprof`"},
    {.name = "min-time",
     .value_name = "TIME",
     .set = set_duration,
     .offset = FIELD(lines.min_time_ns),
     .help = "hide shorter calls, as in 50us"},
    {.name = "timestamp",
     .set = set_flag,
     .offset = FIELD(lines.shows_timestamps),
     .help = "show each line's time"},
    {.name = "unhooked",
     .set = set_flag,
     .offset = FIELD(lists_unhooked),
     .help = "list what could not be hooked, and why"},
    {0},
};

static bool note_entry(void *context, const struct trace_event *event)
{
    struct replay *replay = context;
    if (event->call && replay->summarizes)
        call_summary_open(&replay->summary, event->call);
    else if (event->call && (replay->draws_flame || replay->writes_profile))
        call_profile_open(&replay->paths, event->call);
    call_list_note_entry(&replay->list, event);
    return true;
}

static void note_end(void *context, const struct trace_call *call)
{
    struct replay *replay = context;
    if (replay->summarizes)
        call_summary_close(&replay->summary, call);
    else if (replay->draws_flame || replay->writes_profile)
        call_profile_close(&replay->paths, call);
    else if (replay->json)
        call_list_note_end(&replay->list, call);
}

static void note_unhooked(void *context, const struct chunk *chunk)
{
    struct replay *replay = context;
    struct buffer *out = &replay->output.pending;
    replay->unhooked += chunk->unhooked.count;
    if (!replay->lists_unhooked)
        return;
    vector_each (entry, &chunk->unhooked) {
        const char *function = string_table_get(&chunk->strings, entry->function);
        const char *module = string_table_get(&chunk->strings, entry->module);
        const char *reason = string_table_get(&chunk->strings, entry->reason);
        if (replay->json) {
            struct json_writer json = json_begin_line(out);
            json_add_string(&json, "function", function);
            json_add_string(&json, "module", module);
            json_add_string(&json, "reason", reason);
            json_end_line(&json);
        } else {
            AUTO_FREE char *line =
                format_string("%s (%s): %s", function, path_base(module), reason);
            escape_printable(out, text_of(line));
            buffer_add_char(out, '\n');
        }
    }
}

static struct error *write_paths(struct replay *replay)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    TRY(call_profile_convert(&replay->paths, &profile));
    return report_generate(report_kind_named(replay->draws_flame ? "flame" : "proto"), &profile,
                           &DEFAULT_REPORT_SETTINGS, &warnings, &replay->output.pending);
}

static struct error *show(struct replay *replay, const struct trace_command *command)
{
    if (replay->lists_unhooked)
        return output_finish(&replay->output);
    if (!command->findings.calls)
        say("%s has no calls: `dwell trace -o FILE` and `dwell record --trace` record them, if a "
            "root runs",
            command->path);
    if (replay->unhooked)
        say("%" PRIu64 " function(s) could not be hooked; --unhooked lists them", replay->unhooked);
    if (replay->summarizes) {
        call_summary_write(&replay->summary, replay->lines.min_time_ns, replay->json,
                           &replay->output.pending);
    } else if (replay->draws_flame || replay->writes_profile) {
        TRY(write_paths(replay));
    } else {
        struct trace_visitor visitor =
            replay->json ? call_list_visitor(&replay->list) : call_lines_visitor(&replay->lines);
        TRY(trace_replay(&command->input, &visitor));
    }
    return output_finish(&replay->output);
}

static void replay_deinit(struct replay *replay)
{
    call_lines_deinit(&replay->lines);
    call_list_deinit(&replay->list);
    call_summary_deinit(&replay->summary);
    call_profile_deinit(&replay->paths);
    output_deinit(&replay->output);
}

int command_calls(char **arguments)
{
    CLEANUP(replay_deinit) struct replay replay = {0};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "calls",
        .notice_scope = AFFECTS_CALLS,
        .description =
            "Usage: dwell calls [OPTIONS] FILE\n\n"
            "Replays the calls that `dwell trace -o` or `dwell record --trace` recorded.\n",
        .examples = "  dwell calls --min-time 1ms recording.dwell\n"
                    "  dwell calls --summary recording.dwell\n"
                    "  dwell calls --flame recording.dwell > calls.svg\n",
        .options = options,
        .settings = &replay,
        .prints_json = true,
        .draws_time = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status))
        return status;
    if (replay.draws_flame + replay.writes_profile +
            (replay.summarizes || command.json || replay.lines.min_time_ns) >
        1)
        return fail_usage(EXIT_USAGE, command.name,
                          error_new("--flame and --proto take no other option for the output"));
    replay.json = command.json;
    replay.lines.output = replay.list.output = &replay.output;
    replay.list.min_time_ns = replay.lines.min_time_ns;
    struct trace_visitor first = {
        .on_event = note_entry, .context = &replay, .on_call = note_end, .on_chunk = note_unhooked};
    if (!trace_command_vet(&command, &first, &status))
        return status;
    return fail_with(EXIT_FAILED, show(&replay, &command));
}
