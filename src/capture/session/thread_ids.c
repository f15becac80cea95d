#include "capture/session/thread_ids.h"

#include <errno.h>
#include <signal.h>

#include "capture/processes/proc_files.h"
#include "wire/session.h"

enum {
    PID_MAX_LIMIT = 1 << 22,
    MAX_KNOWN = 1 << 16,
};

/* Newest first, as a thread that claims a ring is most often new. */
static void search(struct thread_ids *ids, pid_t pid, uint32_t wanted)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    for (uint32_t local = 0; tids.count && local != wanted;) {
        uint32_t tid = tids.items[--tids.count];
        if ((local = (uint32_t)proc_inner_id(pid, (pid_t)tid)))
            map_insert(&ids->known, map_key_pair((uint32_t)pid, local))->number = tid;
    }
}

pid_t thread_ids_translate(struct thread_ids *ids, pid_t pid, uint32_t written)
{
    if (!(written & TID_IS_LOCAL))
        return (pid_t)(written & INT32_MAX);
    uint32_t local = written % PID_MAX_LIMIT;
    uint64_t key = map_key_pair((uint32_t)pid, local);
    if (ids->known.count > MAX_KNOWN)
        map_deinit(&ids->known);
    /* Ids are used again, so a known one is checked. */
    if (!map_find(&ids->known, key) ||
        proc_inner_id(pid, (pid_t)map_find(&ids->known, key)->number) != (pid_t)local)
        search(ids, pid, local);
    return (pid_t)(map_find(&ids->known, key) ? map_find(&ids->known, key)->number
                                              : PID_MAX_LIMIT + local);
}

pid_t thread_ids_recall(struct thread_ids *ids, pid_t pid, uint32_t written)
{
    uint64_t key = map_key_pair((uint32_t)pid, written % PID_MAX_LIMIT);
    const struct map_entry *known = written & TID_IS_LOCAL ? map_find(&ids->known, key) : NULL;
    if (known)
        return (pid_t)known->number;
    pid_t tid = thread_ids_translate(ids, pid, written);
    if (written & TID_IS_LOCAL)
        map_insert(&ids->known, key)->number = (uint32_t)tid;
    return tid;
}

pid_t thread_ids_find_process(ino_t namespace, pid_t inner)
{
    AUTO_VECTOR u32_vector pids = {0};
    proc_list_processes(&pids);
    while (pids.count) {
        pid_t pid = (pid_t)pids.items[--pids.count];
        if (proc_namespace(pid, "pid") == namespace && proc_inner_id(pid, pid) == inner)
            return pid;
    }
    return 0;
}

bool thread_has_ended(pid_t pid, pid_t tid)
{
    /* Signal 0 is not sent: it only asks whether the thread exists. */
    return tgkill(pid, tid && tid < PID_MAX_LIMIT ? tid : pid, 0) != 0 && errno == ESRCH;
}

void thread_ids_deinit(struct thread_ids *ids)
{
    map_deinit(&ids->known);
}
