#include <inttypes.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/request_choice.h"
#include "report/explanation.h"

enum {
    MOST_FINDINGS = 10 /* in words */
};

struct question {
    struct request_choice choice;
    struct inquiry inquiry;
    struct activity activity;
    struct output output;
};

static const struct option options[] = {
    {.name = "name",
     .value_name = "REGEX",
     .set = set_text,
     .offset = offsetof(struct question, choice.name),
     .help = "only requests with such a name"},
    {0},
};

static bool gather(void *context, const struct recorded_request *request)
{
    inquiry_add(context, request->name, request->id, request->duration_ns, request->is_finished);
    return true;
}

static void write_json(const struct inquiry *inquiry, struct buffer *out)
{
    vector_each (finding, &inquiry->findings) {
        vector_each (cause, &(*finding)->causes) {
            struct json_writer json = json_begin_line(out);
            explanation_add_cause_json(&json, *finding, cause);
            json_end_line(&json);
        }
        if ((*finding)->is_slow && !(*finding)->causes.count)
            say("%s: too few samples to name a cause", (*finding)->name);
    }
}

static void write_words(const struct inquiry *inquiry, struct buffer *out)
{
    size_t slow = 0;
    vector_each (finding, &inquiry->findings) {
        if ((!(*finding)->is_slow && !inquiry->id) || ++slow > MOST_FINDINGS)
            continue;
        explanation_add_text(out, *finding);
        buffer_add_char(out, '\n');
    }
    if (slow > MOST_FINDINGS)
        buffer_printf(out,
                      "%zu more name(s) have smaller differences; --name or --json shows them.\n",
                      slow - MOST_FINDINGS);
    if (slow < inquiry->findings.count)
        buffer_printf(
            out,
            "%zu name(s) have no slow requests: the slowest take under 1.5 times the typical.\n",
            inquiry->findings.count - slow);
    if (inquiry->too_rare)
        buffer_printf(
            out,
            "%" PRIu64
            " name(s) have under %d requests, too few to compare; give an ID to explain one.\n",
            inquiry->too_rare, FEWEST_PEERS);
}

static struct error *answer(struct question *question, const struct trace_command *command)
{
    struct inquiry *inquiry = &question->inquiry;
    TRY(regex_check(question->choice.name_pattern));
    if (inquiry->id && !map_find(&inquiry->roles, inquiry->id))
        return error_new("%s has no request %" PRIu64, command->path, inquiry->id);
    if (!inquiry->count) {
        request_choice_say_none(&question->choice, command);
        return NULL;
    }
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    TRY(error_wrap(activity_init(&question->activity, command->input.bytes, &said_before), "%s",
                   command->path));
    TRY(inquiry_answer(inquiry, &command->input, &question->activity,
                       question->choice.takes_roots));
    (command->json ? write_json : write_words)(inquiry, &question->output.pending);
    return output_finish(&question->output);
}

static void question_deinit(struct question *question)
{
    inquiry_deinit(&question->inquiry);
    activity_deinit(&question->activity);
    request_choice_deinit(&question->choice);
    output_deinit(&question->output);
}

int command_why(char **arguments)
{
    CLEANUP(question_deinit) struct question question = {.choice = {gather, &question.inquiry}};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "why",
        .notice_scope =
            AFFECTS_EVENTS | AFFECTS_CALLS | AFFECTS_CPU | AFFECTS_NAMES | AFFECTS_WAITS,
        .description =
            "Usage: dwell why [OPTIONS] FILE [ID]\n\n"
            "Compares the slowest requests of each name with its typical ones, or one request\n"
            "with its peers, and names the causes of the difference.\n",
        .examples = "  dwell why recording.dwell\n"
                    "  dwell why --name '^POST /checkout' recording.dwell\n"
                    "  dwell why recording.dwell 1207\n",
        .options = options,
        .settings = &question,
        .prints_json = true,
        .draws_time = true,
        .takes_operand = true,
    };
    int status;
    if (!request_choice_parse(&question.choice, &command, arguments, &status))
        return status;
    question.inquiry.id = (uint64_t)question.choice.id;
    if (!request_choice_read(&question.choice, &command, &status))
        return status;
    return fail_with(EXIT_FAILED, answer(&question, &command));
}
