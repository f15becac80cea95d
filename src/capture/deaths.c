#include "capture/deaths.h"

#include <linux/seccomp.h>
#include <signal.h>

#include "wire/session.h"

/* Strict mode kills with SIGKILL, and makes reading the time-stamp counter a fault. */
static bool died_of_seccomp(pid_t pid, int signal)
{
    int64_t mode = 0;
    proc_read_status_number(pid, "Seccomp", &mode);
    /* The kernel changes the mode of a thread that it has killed to one beyond these two. */
    return mode && (signal == SIGSYS ||
                    (mode != SECCOMP_MODE_FILTER && (signal == SIGKILL || signal == SIGSEGV)));
}

void explain_death(struct collector *collector, pid_t pid, int signal, bool held_our_code)
{
    const char *cause = NULL;
    if (signal == SAMPLING_SIGNAL && collector->cpu &&
        strcmp(collector->cpu->sampler, "timer") == 0)
        cause = "by signal 33, which the timer sampler raises, as it had reset that signal by a "
                "raw system call; use --sampler=perf";
    else if (held_our_code && died_of_seccomp(pid, signal))
        cause = "by its seccomp filter, which dwell had not seen being set and which may forbid "
                "what dwell's code in it does; `dwell record --sampler=perf --event-ring=off "
                "--metrics=off` runs no code in a program";
    if (!cause)
        return;
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    AUTO_FREE char *notice =
        format_string("%s (process %d) was killed %s", name ?: "?", pid, cause);
    collector_notice(collector, notice);
}
