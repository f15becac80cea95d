/* Everything that dwell itself says goes to standard error through here, escaped. */
#pragma once

#include "base/error.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_CLOCK = 3, /* timestamps contradict the recorded order */
    EXIT_WORSE = 4, /* than `dwell diff --fail-above` allows */
    /* Of the commands that run a program, as env(1) has them. */
    EXIT_RECORDER_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* Prints "dwell: …" on a line. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
void say_line(const char *line);
/* Prints and empties the warnings. */
void say_warnings(struct warnings *warnings);
/* Prints and frees the error. Returns `status`, or EXIT_OK if there is no error. */
int fail_with(int status, struct error *error);
/* Likewise, adding where to find help. */
int fail_usage(int status, const char *command, struct error *error);
/* A note at the right edge of the terminal, which the next message clears. NULL clears it now. */
void show_progress(const char *note);

/*
 * From now on a thread writes the messages, so that saying one never waits for a full pipe or a
 * stopped terminal. Exiting waits for them.
 */
void messages_write_in_background(void);
bool messages_are_written(void);
/* Waits for that. */
void messages_flush(void);
