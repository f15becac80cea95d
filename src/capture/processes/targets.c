#include "capture/processes/targets.h"

#include <dirent.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/scan.h"
#include "capture/processes/proc_files.h"

enum {
    LONGEST_CGROUP_LIST = 64 << 20,
    MAX_GENERATIONS = 1 << 16,
};

bool targets_name(const struct targets *targets, pid_t pid)
{
    vector_each (named, &targets->pids)
        if (*named == (uint32_t)pid)
            return true;
    return false;
}

struct error *targets_set_cgroup(struct targets *targets, const char *path)
{
    /* Where systemd mounts the hierarchy that has its units: unified, hybrid, and legacy. */
    static const char *const mounts[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/",
                                         "/sys/fs/cgroup/systemd/"};
    for (size_t i = 0; *path && i < COUNT_OF(mounts); i++) {
        AUTO_FREE char *folder = format_string("%s%s", mounts[i], path);
        AUTO_FREE char *list = format_string("%s/cgroup.procs", folder);
        if (access(list, R_OK) == 0) {
            free(targets->cgroup);
            targets->cgroup = resolve_path(folder);
            return NULL;
        }
    }
    return error_new("there is no cgroup \"%s\" to read; `systemctl show -P ControlGroup UNIT` or "
                     "/proc/PID/cgroup has its path",
                     path);
}

struct error *targets_check(struct targets *targets)
{
    vector_each (pid, &targets->pids) {
        struct proc_status status;
        int64_t process = 0;
        if (!proc_read_status((pid_t)*pid, &status) || status.has_exited ||
            !proc_read_status_number((pid_t)*pid, "Tgid", &process))
            return error_new("there is no process %u", *pid);
        if (process == getpid())
            return error_new("process %u is this dwell itself", *pid);
        *pid = (uint32_t)process;
    }
    return NULL;
}

/* Without recursion, as whoever owns a cgroup can nest others in it as deep as they like. */
bool targets_list_cgroup(const struct targets *targets, u32_vector *pids)
{
    AUTO_VECTOR VECTOR(char *) folders = {0};
    vector_push(&folders, copy_string(targets->cgroup));
    bool exists = false;
    while (folders.count) {
        AUTO_FREE char *path = folders.items[--folders.count];
        AUTO_FREE char *list = format_string("%s/cgroup.procs", path);
        AUTO_BUFFER struct buffer contents = {0};
        read_file(list, LONGEST_CGROUP_LIST, &contents);
        /* One that is outside our PID namespace is listed as 0. */
        for (char *at = buffer_string(&contents); *at >= '0' && *at <= '9'; at += *at == '\n') {
            uint32_t pid = (uint32_t)strtoul(at, &at, 10);
            if (pid)
                vector_push(pids, pid);
        }
        DIR *folder = opendir(path);
        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                strcmp(entry->d_name, "..") != 0)
                vector_push(&folders, format_string("%s/%s", path, entry->d_name));
        if (folder)
            closedir(folder);
        exists |= folder != NULL;
    }
    return exists;
}

/* Maps each that can be recorded to its parent. */
static void read_parents(const u32_vector *pids, struct map *parents)
{
    vector_each (pid, pids) {
        struct proc_status status;
        if ((pid_t)*pid != getpid() && proc_read_status((pid_t)*pid, &status) &&
            !status.has_exited && !status.is_kernel_thread && status.parent != getpid())
            map_insert(parents, *pid)->number = (uint64_t)status.parent;
    }
}

void targets_arrange(u32_vector *pids)
{
    CLEANUP(map_deinit) struct map parents = {0};
    AUTO_VECTOR u32_vector given = *pids;
    *pids = (u32_vector){0};
    read_parents(&given, &parents);
    AUTO_VECTOR u32_vector ancestry = {0};
    vector_each (pid, &given) {
        uint32_t next = *pid;
        for (const struct map_entry *entry; (entry = map_find(&parents, next));) {
            vector_push(&ancestry, next);
            next = (uint32_t)entry->number;
            map_remove(&parents, vector_last(&ancestry));
        }
        while (ancestry.count)
            vector_push(pids, ancestry.items[--ancestry.count]);
    }
}

static void add_descendants(const struct targets *targets, u32_vector *pids)
{
    AUTO_VECTOR u32_vector all = {0};
    CLEANUP(map_deinit) struct map parents = {0};
    proc_list_processes(&all);
    read_parents(&all, &parents);
    vector_each (pid, &all) {
        const struct map_entry *entry = map_find(&parents, *pid);
        /* The parents were read one by one, so reused ids could make a cycle of them. */
        for (int generation = 0; entry && generation < MAX_GENERATIONS; generation++) {
            if (targets_name(targets, (pid_t)entry->number)) {
                vector_push(pids, *pid);
                break;
            }
            entry = map_find(&parents, entry->number);
        }
    }
}

void targets_list(const struct targets *targets, u32_vector *pids)
{
    vector_append(pids, targets->pids.items, targets->pids.count);
    if (targets->takes_children && targets->pids.count)
        add_descendants(targets, pids);
    if (targets->cgroup)
        targets_list_cgroup(targets, pids);
    targets_arrange(pids);
}

void targets_deinit(struct targets *targets)
{
    vector_free(&targets->pids);
    free(targets->cgroup);
}
