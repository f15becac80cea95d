#include "capture/waits/thread_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/figures/proc_stat.h"

enum {
    /* Opening a file costs several times as much as reading it. */
    READS_BEFORE_KEEPING = 6,
    MAX_KEPT_DESCRIPTORS = 256,
    PATH_SIZE = 64,
    LINE_SIZE = 256,
};

enum kept_file {
    FILE_SCHEDSTAT,
    FILE_SYSCALL,
};

static unsigned kept_descriptors;

static void format_path(const struct thread_probe *probe, const char *name, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "/proc/%d/task/%d/%s", probe->pid, probe->tid, name);
}

static int open_file(const struct thread_probe *probe, const char *name)
{
    char path[PATH_SIZE];
    format_path(probe, name, path);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_line(int descriptor, char line[LINE_SIZE])
{
    ssize_t length = pread(descriptor, line, LINE_SIZE - 1, 0);
    line[GREATER(length, 0)] = '\0';
    return length > 0;
}

/* False with errno set. */
static bool read_kept_file(struct thread_probe *probe, enum kept_file file, char line[LINE_SIZE])
{
    if (probe->descriptors[file])
        return read_line(probe->descriptors[file] - 1, line);
    int descriptor = open_file(probe, file == FILE_SCHEDSTAT ? "schedstat" : "syscall");
    if (descriptor < 0)
        return false;
    bool is_read = read_line(descriptor, line);
    int cause = errno;
    if (++probe->reads > READS_BEFORE_KEEPING && kept_descriptors < MAX_KEPT_DESCRIPTORS) {
        probe->descriptors[file] = descriptor + 1;
        kept_descriptors++;
    } else {
        close(descriptor);
    }
    errno = cause;
    return is_read;
}

bool thread_probe_schedstat(struct thread_probe *probe, struct schedstat *counts)
{
    char line[LINE_SIZE];
    if (!read_kept_file(probe, FILE_SCHEDSTAT, line))
        return false;
    char *at;
    counts->ran_ns = strtoll(line, &at, 10);
    counts->delay_ns = strtoll(at, &at, 10);
    counts->runs = strtoull(at, NULL, 10);
    return true;
}

/* "NUMBER ARGUMENT... SP PC", "-1 SP PC" or "running" */
bool blocked_place_parse(const char *text, struct blocked_place *place)
{
    char *at;
    *place = (struct blocked_place){.call = strtol(text, &at, 10)};
    if (at == text)
        return false;
    for (size_t i = 0; place->call >= 0 && i < COUNT_OF(place->arguments); i++)
        place->arguments[i] = strtoull(at, &at, 16);
    place->call = GREATER(place->call, NO_SYSTEM_CALL);
    place->sp = strtoull(at, &at, 16);
    place->pc = strtoull(at, NULL, 16);
    return true;
}

enum probe_result thread_probe_place(struct thread_probe *probe, struct blocked_place *place)
{
    char line[LINE_SIZE];
    if (read_kept_file(probe, FILE_SYSCALL, line))
        return blocked_place_parse(line, place) ? PROBE_BLOCKED : PROBE_RUNNING;
    return errno == EACCES || errno == EPERM ? PROBE_DENIED : PROBE_GONE;
}

char thread_probe_state(const struct thread_probe *probe)
{
    char path[PATH_SIZE];
    struct proc_stat status;
    format_path(probe, "stat", path);
    if (!proc_stat_read(path, &status) || status.state == 'Z' || status.state == 'X')
        return 0;
    return status.state;
}

bool thread_probe_sleeps_in(const struct thread_probe *probe, const char *part)
{
    char line[LINE_SIZE];
    int descriptor = open_file(probe, "wchan");
    if (descriptor < 0)
        return false;
    bool is_there = read_line(descriptor, line) && strstr(line, part);
    close(descriptor);
    return is_there;
}

bool thread_probe_memory(const struct thread_probe *probe, uint64_t address, void *bytes,
                         size_t size)
{
    struct iovec to = {.iov_base = bytes, .iov_len = size};
    struct iovec from = {.iov_base = (void *)address, .iov_len = size};
    return process_vm_readv(probe->tid, &to, 1, &from, 1, 0) == (ssize_t)size;
}

void thread_probe_deinit(struct thread_probe *probe)
{
    for (size_t i = 0; i < COUNT_OF(probe->descriptors); i++) {
        if (!probe->descriptors[i])
            continue;
        close(probe->descriptors[i] - 1);
        probe->descriptors[i] = 0;
        kept_descriptors--;
    }
    probe->reads = 0;
}
