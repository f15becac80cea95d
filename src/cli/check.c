#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"

static void write_json(struct buffer *out, const struct trace_findings *findings)
{
    struct json_writer json = json_begin_line(out);
    json_add_unsigned(&json, "events", findings->events);
    json_add_unsigned(&json, "lost", findings->lost);
    json_add_flag(&json, "complete", findings->is_complete);
    json_add_unsigned(&json, "threads", findings->threads);
    json_add_unsigned(&json, "unfinished_spans", findings->unfinished_spans);
    json_add_string(&json, "order", findings->has_total_order ? "total" : "causal");
    json_add_unsigned(&json, "faults", findings->fault_count);
    if (findings->contradiction)
        json_add_string(&json, "contradiction", findings->contradiction);
    else
        buffer_add_string(json_begin_value(&json, "contradiction"), "null");
    json_add_unsigned(&json, "skew_ns", findings->skew_ns);
    json_end_line(&json);
}

static void write_text(struct buffer *out, const struct trace_findings *findings)
{
    buffer_printf(out, "events:     %" PRIu64 " on %" PRIu64 " thread(s), in %s order\n",
                  findings->events, findings->threads,
                  findings->has_total_order ? "total" : "causal");
    buffer_printf(out, "lost:       %" PRIu64 "\n", findings->lost);
    buffer_printf(out, "unfinished: %" PRIu64 " span(s)\n", findings->unfinished_spans);
    buffer_printf(out, "complete:   %s\n", findings->is_complete ? "yes" : "no");
    buffer_printf(out, "structure:  %s\n", findings->fault_count ? "faulty" : "sound");
    buffer_printf(out, "clock:      %s the order\n",
                  findings->contradiction ? "contradicts" : "agrees with");
}

struct notice_printer {
    const struct trace_command *command;
    struct notice_set said;
};

static void say_notices(void *context, const struct chunk *chunk)
{
    struct notice_printer *printer = context;
    vector_each (notice, &chunk->notices) {
        /* To repeat one is better than to leave one out. */
        if (notice_set_is_full(&printer->said))
            notice_set_deinit(&printer->said);
        const char *text = string_table_get(&chunk->strings, *notice);
        if (notice_set_add(&printer->said, text, AFFECTS_EVERYTHING))
            say("warning: %s: %s", printer->command->path, text);
    }
}

int command_check(char **arguments)
{
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "check",
        .description =
            "Usage: dwell check [--json] FILE\n\n"
            "Counts a recording's events and what was lost, checks their structure, and then\n"
            "compares their timestamps with their order. The exit status is 1 for a fault in\n"
            "the structure, and otherwise 3 if the clock contradicts the order.\n"
            "It also prints all of the recorder's warnings in full.\n",
        .examples = "  dwell check recording.dwell\n",
        .prints_json = true,
    };
    int status;
    struct notice_printer printer = {.command = &command};
    const struct trace_visitor visitor = {.on_chunk = say_notices, .context = &printer};
    bool was_read = trace_command_parse(&command, arguments, &status) &&
                    trace_command_scan(&command, &visitor, &status);
    notice_set_deinit(&printer.said);
    if (!was_read)
        return status;
    AUTO_BUFFER struct buffer out = {0};
    (command.json ? write_json : write_text)(&out, &command.findings);
    status = fail_with(EXIT_FAILED, write_output(NULL, buffer_text(&out)));
    trace_command_say_faults(&command);
    if (command.findings.fault_count)
        return EXIT_FAILED;
    return command.findings.contradiction ? trace_command_say_contradiction(&command) : status;
}
