#include "cli/request_choice.h"

#include "base/quantity.h"
#include "cli/messages.h"

static struct error *prepare(struct request_choice *choice, const char *operand)
{
    if (operand)
        TRY(error_wrap(parse_integer(operand, 1, INT64_MAX, &choice->id), "the request's id"));
    return error_wrap(regex_create(choice->name, &choice->name_pattern), "--name");
}

bool request_choice_parse(struct request_choice *choice, struct trace_command *command,
                          char **arguments, int *status)
{
    if (!trace_command_parse(command, arguments, status))
        return false;
    *status = fail_usage(EXIT_USAGE, command->name, prepare(choice, command->operand));
    return *status == EXIT_OK;
}

bool request_choice_has_name(const struct request_choice *choice,
                             const struct recorded_request *request)
{
    return !choice->name_pattern || regex_matches(choice->name_pattern, text_of(request->name));
}

static bool pass_on(void *context, const struct recorded_request *request)
{
    struct request_choice *choice = context;
    choice->has_any = true;
    return !request_choice_has_name(choice, request) ||
           choice->on_request(choice->context, request);
}

bool request_choice_read(struct request_choice *choice, struct trace_command *command, int *status)
{
    struct request_reader reader = {pass_on, choice};
    struct trace_visitor visitor = request_reader_visitor(&reader);
    bool is_sound = trace_command_vet(command, &visitor, status);
    request_reader_finish(&reader);
    if (!is_sound)
        return false;
    choice->takes_roots = !choice->has_any && command->findings.calls;
    if (choice->takes_roots)
        *status = fail_with(
            EXIT_FAILED,
            request_reader_replay(&(struct request_reader){pass_on, choice, .takes_roots = true},
                                  &command->input));
    else
        choice->late_spans = reader.late_spans;
    return *status == EXIT_OK;
}

void request_choice_say_none(const struct request_choice *choice,
                             const struct trace_command *command)
{
    say("%s has no %srequests: record with --requests or --request REGEX, or mark them with "
        "dwell_request_begin",
        command->path, choice->name ? "such " : "");
}

void request_choice_deinit(struct request_choice *choice)
{
    regex_destroy(choice->name_pattern);
}
