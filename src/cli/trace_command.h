/* What the commands that read a recording's events have in common. */
#pragma once

#include "cli/options.h"
#include "recording/trace.h"

struct trace_command {
    const char *name;
    const char *description; /* the help, before the options */
    const char *examples;
    const struct option *options;
    void *settings;
    uint32_t notice_scope; /* the figures that it shows, whose warnings it repeats */
    bool prints_json;      /* takes --json */
    bool draws_time;       /* takes --repair-clock */
    bool takes_operand;    /* a number, after the files */

    bool json;
    bool repair_clock;
    VECTOR(char *) paths;
    char *path; /* for messages */
    const char *operand;
    struct input input;
    struct trace_findings findings;
};

#define AUTO_TRACE_COMMAND CLEANUP(trace_command_deinit)

/* Each of these returns false if the command is over, with its exit status in `status`. */

bool trace_command_parse(struct trace_command *command, char **arguments, int *status);
bool trace_command_open(struct trace_command *command, int *status);
/* Opens and reads the file through, and prints the warnings. `visitor` may be NULL. */
bool trace_command_scan(struct trace_command *command, const struct trace_visitor *visitor,
                        int *status);
/* For a view: also says what the findings mean for it, and refuses a clock that is wrong. */
bool trace_command_vet(struct trace_command *command, const struct trace_visitor *visitor,
                       int *status);

void trace_command_say_faults(struct trace_command *command);
/* Returns EXIT_CLOCK. */
int trace_command_say_contradiction(const struct trace_command *command);
void trace_command_deinit(struct trace_command *command);
