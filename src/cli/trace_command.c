#include "cli/trace_command.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/files_read.h"
#include "cli/default_recording.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "profile/load/source.h"
#include "profile/units.h"

/* Whether the last word is a request's id, say, and not a file. Alone, it may be a misspelt file.
 */
static bool is_operand(const char *word, bool follows_file)
{
    bool is_number = !word[strspn(word, "0123456789")];
    bool exists = access(word, F_OK) == 0;
    return follows_file ? is_number || !exists : is_number && !exists;
}

bool trace_command_parse(struct trace_command *command, char **arguments, int *status)
{
    struct option common[3] = {0};
    struct option *next = common;
    if (command->prints_json)
        *next++ = (struct option){.name = "json",
                                  .set = set_flag,
                                  .offset = offsetof(struct trace_command, json),
                                  .help = "print one JSON object a line"};
    if (command->draws_time)
        *next = (struct option){
            .name = "repair-clock",
            .set = set_flag,
            .offset = offsetof(struct trace_command, repair_clock),
            .help = "move timestamps that contradict the order, as little as possible"};
    const struct option_table tables[] = {
        {.heading = "Options", .options = common, .target = command},
        {.heading = NULL, .options = command->options, .target = command->settings},
        {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && line.wants_help) {
        *status = print_help(&(struct help){command->description, command->examples}, tables);
        return false;
    }
    vector_append(&command->paths, line.operands.items, line.operands.count);
    if (command->takes_operand && command->paths.count &&
        is_operand(vector_last(&command->paths), command->paths.count > 1))
        command->operand = command->paths.items[--command->paths.count];
    if (!error && !command->paths.count) {
        error = check_default_recording("give a recording, its pieces or their folder");
        vector_push(&command->paths, DEFAULT_RECORDING);
    }
    if (error) {
        *status = fail_usage(EXIT_USAGE, command->name, error);
        return false;
    }
    vector_each (path, &command->paths)
        files_read_add_source(*path);
    command->path =
        command->paths.count == 1
            ? copy_string(command->paths.items[0])
            : format_string("%s and %zu more", command->paths.items[0], command->paths.count - 1);
    return true;
}

bool trace_command_open(struct trace_command *command, int *status)
{
    struct error *error = source_open(&command->input, (const char *const *)command->paths.items,
                                      command->paths.count,
                                      (struct source_opening){.fetch = &(struct fetch_options){0},
                                                              .announce = say_line,
                                                              .check = CHECK_EVERY_BYTE,
                                                              .depth = IMPORT_EVERYTHING});
    if (command->paths.count == 1)
        error = error_wrap(error, "%s", command->path);
    *status = fail_with(EXIT_FAILED, error ?: check_standard_output());
    return *status == EXIT_OK;
}

bool trace_command_scan(struct trace_command *command, const struct trace_visitor *visitor,
                        int *status)
{
    if (!trace_command_open(command, status))
        return false;
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    struct error *error = trace_read(&command->input, visitor, &command->findings, &warnings);
    notice_set_summarize(&command->findings.notices, command->notice_scope, &warnings);
    vector_each (line, &warnings.lines)
        say("warning: %s: %s", command->path, *line);
    *status = fail_with(EXIT_FAILED, error_wrap(error, "%s", command->path));
    return *status == EXIT_OK;
}

void trace_command_say_faults(struct trace_command *command)
{
    const struct trace_findings *findings = &command->findings;
    vector_each (line, &findings->faults.lines)
        say("%s: %s", command->path, *line);
    if (findings->fault_count > findings->faults.lines.count)
        say("%s: %" PRIu64 " faults in all", command->path, findings->fault_count);
}

int trace_command_say_contradiction(const struct trace_command *command)
{
    const struct trace_findings *findings = &command->findings;
    say("%s: the clock contradicts the recorded order by %s: %s", command->path,
        format_value((int64_t)findings->skew_ns, "ns", "auto").text, findings->contradiction);
    say("profiles need no order and still open; for other views, --repair-clock moves %" PRIu64
        " timestamp(s)",
        findings->moved_events);
    return EXIT_CLOCK;
}

bool trace_command_vet(struct trace_command *command, const struct trace_visitor *visitor,
                       int *status)
{
    const struct trace_findings *findings = &command->findings;
    if (!trace_command_scan(command, visitor, status))
        return false;
    trace_command_say_faults(command);
    if (findings->contradiction && !command->repair_clock) {
        *status = trace_command_say_contradiction(command);
        return false;
    }
    if (findings->contradiction)
        say("warning: %s: repaired the clock: moved %" PRIu64 " of %" PRIu64
            " timestamps later, by at most %s",
            command->path, findings->moved_events, findings->events,
            format_value((int64_t)findings->largest_move_ns, "ns", "auto").text);
    if (findings->lost)
        say("warning: %s: %" PRIu64 " events were lost, and the figures leave them out",
            command->path, findings->lost);
    return true;
}

void trace_command_deinit(struct trace_command *command)
{
    vector_free(&command->paths);
    free(command->path);
    input_deinit(&command->input);
    trace_findings_deinit(&command->findings);
}
