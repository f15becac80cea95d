#include "capture/processes/family.h"

#include <dirent.h>
#include <unistd.h>

#include "base/clock.h"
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

void family_init(struct family *family, pid_t root, int64_t start_ns)
{
    int64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
    *family = (struct family){.root = root, .start_ns = start_ns - start_ns % tick_ns};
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
        if ((pid_t)ancestor->key == family->root || usage.parent == getpid())
            ancestor->number |= IS_JUDGED | IS_MEMBER;
        else if (usage.birth_ns < family->start_ns || !usage.parent)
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
    struct map current = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint64_t pid = strtoull(entry->d_name, NULL, 10);
        if (!pid)
            continue;
        const struct map_entry *known = map_find(&family->known, pid);
        bool is_same = known && known->number >> INODE_SHIFT == entry->d_ino;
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
    /* Another process may get its id. */
    if (!map_find(&family->known, (uint64_t)family->root))
        family->root = 0;
}

void family_deinit(struct family *family)
{
    map_deinit(&family->known);
}
