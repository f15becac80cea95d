/* What `dwell requests` and `dwell why` share: their arguments, and the first reading. */
#pragma once

#include "base/regex.h"
#include "cli/trace_command.h"
#include "timeline/requests.h"

/* Set `on_request` and `context`. The command's options fill in the name and the id. */
struct request_choice {
    /* Is given those with the name. False stops the reading. */
    bool (*on_request)(void *context, const struct recorded_request *request);
    void *context;
    const char *name;
    int64_t id; /* or 0 */

    struct regex *name_pattern;
    bool has_any;     /* request, of whatever name */
    bool takes_roots; /* for requests, as the recording has no others */
    uint64_t late_spans;
};

/* As trace_command's, these two return false if the command is over. */
bool request_choice_parse(struct request_choice *choice, struct trace_command *command,
                          char **arguments, int *status);
bool request_choice_read(struct request_choice *choice, struct trace_command *command, int *status);
bool request_choice_has_name(const struct request_choice *choice,
                             const struct recorded_request *request);
void request_choice_say_none(const struct request_choice *choice,
                             const struct trace_command *command);
void request_choice_deinit(struct request_choice *choice);
