#include "capture/processes/family.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/processes/proc_files.h"
#include "runtime/figures/process_usage.h"

enum {
    MAX_NEW_GENERATIONS = 256
};

/* An entry holds these flags and the inode of /proc/PID, which changes if the pid is reused. */
enum {
    IS_JUDGED = 1 << 0,
    IS_MEMBER = 1 << 1,
    INODE_SHIFT = 2
};

void founders_add(struct founders *founders, pid_t pid, int64_t attached_ns)
{
    struct proc_status status = {0};
    proc_read_status(pid, &status);
    struct map_entry *entry = map_insert(&founders->by_pid, (uint32_t)pid);
    struct founder *founder = entry->pointer = must_realloc(entry->pointer, 1, sizeof *founder);
    *founder = (struct founder){.birth_ns = status.start_ns, .attached_ns = attached_ns};
    founders->additions++;
}

static const struct founder *find_living(const struct founders *founders, pid_t pid)
{
    const struct founder *founder = map_pointer(&founders->by_pid, (uint32_t)pid);
    struct proc_status status;
    return founder && proc_read_status(pid, &status) && status.start_ns == founder->birth_ns
               ? founder
               : NULL;
}

int64_t founders_attached_ns(const struct founders *founders, pid_t pid)
{
    const struct founder *founder = find_living(founders, pid);
    return founder ? founder->attached_ns : 0;
}

void founders_forget_gone(struct founders *founders)
{
    AUTO_VECTOR u32_vector gone = {0};
    map_each (entry, &founders->by_pid)
        if (kill((pid_t)entry->key, 0) != 0 && errno == ESRCH)
            vector_push(&gone, (uint32_t)entry->key);
    vector_each (pid, &gone) {
        free(map_pointer(&founders->by_pid, *pid));
        map_remove(&founders->by_pid, *pid);
    }
}

void founders_deinit(struct founders *founders)
{
    map_each (entry, &founders->by_pid)
        free(entry->pointer);
    map_deinit(&founders->by_pid);
}

void family_init(struct family *family, const struct founders *founders, int64_t start_ns)
{
    int64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
    start_ns += clock_ns(CLOCK_BOOTTIME) - monotonic_ns();
    *family = (struct family){.founders = founders, .start_ns = start_ns - start_ns % tick_ns};
}

/* Decides by its ancestors whether it is a member. If one has just ended, the next search does. */
static void judge(const struct family *family, struct map_entry *process)
{
    struct map_entry *ancestor = process;
    for (int generation = 0; generation < MAX_NEW_GENERATIONS; generation++) {
        struct process_usage usage;
        if (ancestor->number & IS_JUDGED) {
            process->number |= ancestor->number & (IS_JUDGED | IS_MEMBER);
            return;
        }
        if (!process_usage_read((pid_t)ancestor->key, &usage))
            return;
        /* The recorder adopts the orphans of a program that it started. */
        if (find_living(family->founders, (pid_t)ancestor->key) || usage.parent == getpid())
            ancestor->number |= IS_JUDGED | IS_MEMBER;
        else if (usage.birth_ns < family->start_ns || !usage.parent ||
                 (pid_t)ancestor->key == getpid())
            ancestor->number |= IS_JUDGED;
        else if (!(ancestor = map_find(&family->known, (uint64_t)usage.parent)))
            return;
    }
}

static void refresh(struct family *family)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    /* A process that was judged to be another's may have become a founder since. */
    uint64_t still_judged =
        family->additions == family->founders->additions ? IS_JUDGED : IS_MEMBER;
    family->additions = family->founders->additions;
    struct map current = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint64_t pid = strtoull(entry->d_name, NULL, 10);
        if (!pid)
            continue;
        const struct map_entry *known = map_find(&family->known, pid);
        bool is_same =
            known && known->number >> INODE_SHIFT == entry->d_ino && known->number & still_judged;
        map_insert(&current, pid)->number = is_same ? known->number : entry->d_ino << INODE_SHIFT;
    }
    closedir(folder);
    map_deinit(&family->known);
    family->known = current;
}

void family_list(struct family *family, u32_vector *pids)
{
    refresh(family);
    map_each (process, &family->known) {
        judge(family, process);
        if (process->number & IS_MEMBER)
            vector_push(pids, (uint32_t)process->key);
    }
}

void family_deinit(struct family *family)
{
    map_deinit(&family->known);
}
