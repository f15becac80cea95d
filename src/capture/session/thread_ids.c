#include "capture/session/thread_ids.h"

#include <errno.h>
#include <signal.h>

#include "base/file.h"
#include "capture/processes/proc_files.h"
#include "wire/session.h"

enum {
    PID_MAX_LIMIT = 1 << 22,
    MAX_KNOWN = 1 << 16,
    LONGEST_STATUS = 1 << 20,
};

/* The last number of NSpid is the id in the thread's own namespace. 0 if it has ended. */
static uint32_t read_local_id(pid_t pid, uint32_t tid)
{
    AUTO_FREE char *path = format_string("/proc/%d/task/%u/status", pid, tid);
    AUTO_BUFFER struct buffer status = {0};
    const char *line = read_file(path, LONGEST_STATUS, &status)
                           ? strstr(buffer_string(&status), "\nNSpid:")
                           : NULL;
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return last ? (uint32_t)strtoul(last, NULL, 10) : 0;
}

/* Newest first, as a thread that claims a ring is most often new. */
static void search(struct thread_ids *ids, pid_t pid, uint32_t wanted)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    for (uint32_t local = 0; tids.count && local != wanted;) {
        uint32_t tid = tids.items[--tids.count];
        if ((local = read_local_id(pid, tid)))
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
        read_local_id(pid, (uint32_t)map_find(&ids->known, key)->number) != local)
        search(ids, pid, local);
    return (pid_t)(map_find(&ids->known, key) ? map_find(&ids->known, key)->number
                                              : PID_MAX_LIMIT + local);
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
