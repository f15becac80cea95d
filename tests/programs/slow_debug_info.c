/*
 * Preloaded into dwell, it stalls all loading of DWARF for five seconds, from the first attempt
 * after the file that STALL_LOG names has been created. Each thread that it stalls adds a line.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000L

static const char *log_path;
static _Atomic long stall_end_ns;

__attribute__((constructor)) static void start(void)
{
    log_path = getenv("STALL_LOG");
    unsetenv("LD_PRELOAD");
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void *dwarf_begin_elf(void *elf, int command, void *group)
{
    int log = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log >= 0) {
        atomic_compare_exchange_strong(&stall_end_ns, &(long){0}, now_ns() + 5 * SECOND);
        if (now_ns() < stall_end_ns)
            dprintf(log, "%s\n", gettid() == getpid() ? "drain" : "other");
        close(log);
        while (now_ns() < stall_end_ns)
            usleep(10000);
    }
    void *(*real)(void *, int, void *) = dlsym(RTLD_NEXT, "dwarf_begin_elf");
    return real(elf, command, group);
}
