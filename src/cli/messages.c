#include "cli/messages.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"

static size_t progress_width;

/* A program that has put the terminal in raw mode is drawing on it, and is left to it. */
static unsigned terminal_columns(void)
{
    struct termios modes;
    struct winsize size = {0};
    const char *type = getenv("TERM");
    if (tcgetattr(STDERR_FILENO, &modes) != 0 || !(modes.c_lflag & ICANON) ||
        (type && strcmp(type, "dumb") == 0))
        return 0;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return 0;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col ? size.ws_col : 80;
}

void show_progress(const char *note)
{
    size_t width = GREATER(progress_width, note ? strlen(note) : 0);
    unsigned columns = width ? terminal_columns() : 0;
    if (columns <= width)
        return;
    /* The cursor is saved and restored, so the program's own output carries on where it was. */
    AUTO_FREE char *drawing = format_string("\0337\033[%zuG\033[2m%*s\033[0m\0338", columns - width,
                                            (int)width, note ? note : "");
    write_fully(STDERR_FILENO, drawing, strlen(drawing));
    progress_width = note ? width : 0;
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = vformat_string(format, arguments);
    va_end(arguments);
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_string(&line, "dwell: ");
    escape_printable(&line, text_of(message));
    buffer_add_char(&line, '\n');
    show_progress(NULL);
    write_fully(STDERR_FILENO, line.items, line.count);
}

void say_line(const char *line)
{
    say("%s", line);
}

void say_warnings(struct warnings *warnings)
{
    vector_each (line, &warnings->lines)
        say("warning: %s", *line);
    warnings_deinit(warnings);
}

int fail_with(int status, struct error *error)
{
    if (!error)
        return EXIT_OK;
    say("%s", error->message);
    error_free(error);
    return status;
}

int fail_usage(int status, const char *command, struct error *error)
{
    if (!error)
        return EXIT_OK;
    say("%s (see `dwell %s%s--help`)", error->message, command, *command ? " " : "");
    error_free(error);
    return status;
}
