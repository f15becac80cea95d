/*
 * A thread that dwell has stopped goes on only when dwell lets it, so a dwell that is suspended
 * during a pause would freeze the process. The terminal's stop signals are caught, which unlike
 * blocking them covers all of dwell's threads, and raised again afterwards. SIGSTOP cannot be
 * caught, so a small process watches dwell and continues it, and dwell stops itself afterwards.
 */
#include "capture/inject/stop_guard.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "runtime/figures/proc_stat.h"

enum {
    WATCH_INTERVAL_MS = 5,
};

static const int terminal_stops[] = {SIGTSTP, SIGTTIN, SIGTTOU};

static struct {
    bool has_begun;
    bool is_brief;
    struct sigaction original_actions[COUNT_OF(terminal_stops)];
    _Atomic int deferred_signal;
    pid_t watcher;
    int lifeline; /* the watcher ends when this is closed */
} guard;

static void defer(int number)
{
    guard.deferred_signal = number;
}

/*
 * The watcher's exit status says whether it had to continue dwell. It must not call malloc, as it
 * is the child of a process with threads.
 */
_Noreturn static void watch(pid_t dwell, const char *stat_path, int lifeline)
{
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    struct proc_stat status;
    bool has_continued = false;
    while (poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, WATCH_INTERVAL_MS) <= 0)
        if (proc_stat_read(stat_path, &status) && status.state == 'T')
            has_continued |= kill(dwell, SIGCONT) == 0;
    _exit(has_continued);
}

static void start_watcher(void)
{
    pid_t dwell = getpid();
    AUTO_FREE char *stat_path = format_string("/proc/%d/task/%d/stat", dwell, gettid());
    int ends[2];
    guard.watcher = guard.lifeline = -1;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    guard.watcher = fork();
    if (guard.watcher == 0)
        watch(dwell, stat_path, ends[0]);
    if (guard.watcher > 0)
        setpgid(guard.watcher, guard.watcher); /* out of reach of a SIGSTOP to the whole job */
    close(ends[0]);
    guard.lifeline = ends[1];
}

static void catch_terminal_stops(void)
{
    for (size_t i = 0; !guard.has_begun && !guard.is_brief && i < COUNT_OF(terminal_stops); i++)
        sigaction(terminal_stops[i],
                  &(struct sigaction){.sa_handler = defer, .sa_flags = SA_RESTART},
                  &guard.original_actions[i]);
}

static void stop_if_asked(void)
{
    if (guard.has_begun || guard.is_brief)
        return;
    for (size_t i = 0; i < COUNT_OF(terminal_stops); i++)
        sigaction(terminal_stops[i], &guard.original_actions[i], NULL);
    int number = guard.deferred_signal;
    guard.deferred_signal = 0;
    if (number)
        kill(getpid(), number);
}

void stop_guard_begin(void)
{
    if (guard.has_begun)
        return;
    catch_terminal_stops();
    guard.has_begun = true;
    start_watcher();
}

void stop_guard_end(void)
{
    if (!guard.has_begun)
        return;
    guard.has_begun = false;
    close_pointee(&guard.lifeline);
    int status = 0;
    if (guard.watcher > 0)
        waitpid(guard.watcher, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status))
        guard.deferred_signal = SIGSTOP;
    stop_if_asked();
}

void stop_guard_begin_brief(void)
{
    catch_terminal_stops();
    guard.is_brief = true;
}

void stop_guard_end_brief(void)
{
    if (!guard.is_brief)
        return;
    guard.is_brief = false;
    stop_if_asked();
}
