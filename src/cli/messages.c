#include "cli/messages.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/scheduling.h"

enum {
    MAX_QUEUED_BYTES = 16 << 20,
    WRITER_STACK_SIZE = 256 << 10
};

/* The lock is never held during a write by the background thread. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_thread;
    struct buffer queued;
    struct buffer being_written;
    size_t dropped;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Atomic size_t progress_width;

static void *write_queued(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!queue.queued.count)
            pthread_cond_wait(&queue.changed, &queue.lock);
        struct buffer taken = queue.queued;
        queue.queued = queue.being_written;
        queue.being_written = taken;
        if (queue.dropped)
            buffer_printf(&queue.queued, "dwell: %zu message(s) were dropped, as none were read\n",
                          queue.dropped);
        queue.dropped = 0;
        pthread_mutex_unlock(&queue.lock);
        write_fully(STDERR_FILENO, taken.items, taken.count);
        pthread_mutex_lock(&queue.lock);
        queue.being_written.count = 0;
        pthread_cond_broadcast(&queue.changed);
    }
    return unused;
}

void messages_write_in_background(void)
{
    if (queue.has_thread)
        return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WRITER_STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    pthread_mutex_lock(&queue.lock);
    queue.has_thread = start_thread_without_signals(&thread, &attributes, write_queued, NULL) == 0;
    pthread_mutex_unlock(&queue.lock);
    pthread_attr_destroy(&attributes);
    atexit(messages_flush);
}

bool messages_are_written(void)
{
    pthread_mutex_lock(&queue.lock);
    bool are_written = !queue.queued.count && !queue.being_written.count;
    pthread_mutex_unlock(&queue.lock);
    return are_written;
}

void messages_flush(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.queued.count || queue.being_written.count)
        pthread_cond_wait(&queue.changed, &queue.lock);
    pthread_mutex_unlock(&queue.lock);
}

static void emit(struct text bytes)
{
    pthread_mutex_lock(&queue.lock);
    if (!queue.has_thread)
        write_fully(STDERR_FILENO, bytes.start, bytes.length);
    else if (queue.queued.count < MAX_QUEUED_BYTES)
        buffer_add_text(&queue.queued, bytes);
    else
        queue.dropped++;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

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
    if (note && !messages_are_written())
        return; /* it would be out of date when it was seen */
    size_t drawn_width = progress_width;
    size_t width = GREATER(drawn_width, note ? strlen(note) : 0);
    unsigned columns = width ? terminal_columns() : 0;
    if (columns <= width)
        return;
    /* The cursor is saved and restored, so the program's own output carries on where it was. */
    AUTO_FREE char *drawing = format_string("\0337\033[%zuG\033[2m%*s\033[0m\0338", columns - width,
                                            (int)width, note ? note : "");
    emit(text_of(drawing));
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
    emit(buffer_text(&line));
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
