#include "runtime/figures/process_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/figures/proc_stat.h"

struct proc_path {
    char text[40];
};

struct proc_text {
    char text[1024];
};

static struct proc_path path_of(pid_t pid, const char *name)
{
    struct proc_path path;
    if (pid)
        snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    else
        snprintf(path.text, sizeof path.text, "/proc/self/%s", name);
    return path;
}

static bool read_start(pid_t pid, const char *name, struct proc_text *contents)
{
    int descriptor = open(path_of(pid, name).text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t length = read(descriptor, contents->text, sizeof contents->text - 1);
    close(descriptor);
    contents->text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool process_usage_read(pid_t pid, struct process_usage *usage)
{
    struct proc_stat status;
    if (!proc_stat_read(path_of(pid, "stat").text, &status))
        return false;
    *usage = (struct process_usage){
        .parent = (pid_t)status.fields[STAT_PARENT],
        .birth_ns = (int64_t)proc_stat_time_ns(&status, STAT_START_TIME),
        .has_exited = proc_stat_has_exited(&status),
        .user_ns = proc_stat_time_ns(&status, STAT_USER_TIME),
        .system_ns = proc_stat_time_ns(&status, STAT_SYSTEM_TIME),
        .minor_faults = status.fields[STAT_MINOR_FAULTS],
        .major_faults = status.fields[STAT_MAJOR_FAULTS],
        .threads = status.fields[STAT_THREADS],
        .resident_bytes = status.fields[STAT_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    memcpy(usage->name, status.name, sizeof usage->name);
    return true;
}

static bool count_descriptors(pid_t pid, uint64_t *count)
{
    struct proc_path path = path_of(pid, "fd");
    /* Since Linux 6.2 the folder's size is the answer, however many there are. */
    struct stat status;
    if (stat(path.text, &status) == 0 && status.st_size) {
        *count = (uint64_t)status.st_size;
        return true;
    }
    DIR *folder = opendir(path.text);
    if (!folder)
        return false;
    *count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        *count +=
            entry->d_name[0] != '.' && (pid || strtol(entry->d_name, NULL, 10) != dirfd(folder));
    closedir(folder);
    return true;
}

static uint64_t number_after(const struct proc_text *contents, const char *key)
{
    const char *at = strstr(contents->text, key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

bool process_usage_read_resident(pid_t pid, struct process_usage *usage)
{
    struct proc_text contents;
    if (!read_start(pid, "statm", &contents))
        return false;
    usage->resident_bytes = number_after(&contents, " ") * (uint64_t)sysconf(_SC_PAGESIZE);
    return usage->resident_bytes;
}

void process_usage_read_files(pid_t pid, struct process_usage *usage)
{
    usage->has_descriptors = count_descriptors(pid, &usage->descriptors);
    struct proc_text contents;
    usage->has_transfers = read_start(pid, "io", &contents);
    if (!usage->has_transfers)
        return;
    usage->read_bytes = number_after(&contents, "rchar:");
    usage->written_bytes = number_after(&contents, "\nwchar:");
    usage->disk_read_bytes = number_after(&contents, "\nread_bytes:");
    usage->disk_written_bytes = number_after(&contents, "\nwrite_bytes:");
}

void snapshot_add_usage(struct metric_snapshot *snapshot, const struct process_usage *usage,
                        bool is_from_zero)
{
#define ADD(label, how, field) \
    snapshot_add(snapshot, (struct metric_reading){.name = (label), \
                                                   .kind = (how), \
                                                   .is_from_zero = is_from_zero, \
                                                   .total = usage->field})
    ADD("cpu_user_time", READING_TIME, user_ns);
    ADD("cpu_system_time", READING_TIME, system_ns);
    /* With its first thread gone, a process shows no memory and no descriptors. */
    if (usage->resident_bytes)
        snapshot_add_gauge(snapshot, "resident_bytes", (double)usage->resident_bytes);
    if (usage->threads && !usage->has_exited)
        snapshot_add_gauge(snapshot, "threads", (double)usage->threads);
    if (usage->resident_bytes && usage->has_descriptors)
        snapshot_add_gauge(snapshot, "open_descriptors", (double)usage->descriptors);
    ADD("minor_faults_per_sec", READING_COUNT, minor_faults);
    ADD("major_faults_per_sec", READING_COUNT, major_faults);
    ADD("voluntary_switches_per_sec", READING_COUNT, voluntary_switches);
    ADD("involuntary_switches_per_sec", READING_COUNT, involuntary_switches);
    if (!usage->has_transfers)
        return;
    ADD("read_bytes_per_sec", READING_COUNT, read_bytes);
    ADD("write_bytes_per_sec", READING_COUNT, written_bytes);
    ADD("disk_read_bytes_per_sec", READING_COUNT, disk_read_bytes);
    ADD("disk_write_bytes_per_sec", READING_COUNT, disk_written_bytes);
}
