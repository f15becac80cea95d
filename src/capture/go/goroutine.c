#include "capture/go/goroutine.h"

#include "wire/session.h"

/* runtime.g's atomicstatus. The runtime promises debuggers that these numbers stay. */
enum {
    STATUS_RUNNABLE = 1,
    STATUS_RUNNING = 2,
    STATUS_SYSCALL = 3,
    STATUS_WAITING = 4,
    STATUS_COPYING_STACK = 8,
    STATUS_PREEMPTED = 9,
    STATUS_LEAKED = 10,
    STATUS_SCANNED = 0x1000, /* with any of those */
};

enum {
    WORD = sizeof(uint64_t),
    MAX_THREADS = 1 << 16
};

static enum goroutine_state state_of(uint64_t status, bool has_thread)
{
    switch (status & ~(uint64_t)STATUS_SCANNED) {
    case STATUS_RUNNABLE:
    case STATUS_PREEMPTED:
        return GOROUTINE_RUNNABLE;
    case STATUS_RUNNING:
    case STATUS_COPYING_STACK:
        return GOROUTINE_RUNNING;
    case STATUS_SYSCALL:
        return GOROUTINE_IN_CALL;
    case STATUS_WAITING:
    case STATUS_LEAKED:
        /* One that helps the collector only claims to wait, so that its stack can be scanned. */
        return has_thread ? GOROUTINE_RUNNING : GOROUTINE_PARKED;
    default:
        return GOROUTINE_DEAD;
    }
}

struct goroutine goroutine_decode(const struct go_runtime_layout *layout, const void *bytes)
{
    enum goroutine_state state = state_of(go_number_at(bytes, layout->g.status, sizeof(uint32_t)),
                                          go_number_at(bytes, layout->g.thread, WORD));
    struct goroutine goroutine = {
        .id = go_number_at(bytes, layout->g.id, WORD),
        .stack_low = go_number_at(bytes, layout->g.stack_low, WORD),
        .stack_high = go_number_at(bytes, layout->g.stack_high, WORD),
        .creator = go_number_at(bytes, layout->g.creator, WORD),
        .start = go_number_at(bytes, layout->g.start, WORD),
        .labels = go_number_at(bytes, layout->g.labels, WORD),
        .state = state,
    };
    if (state == GOROUTINE_DEAD || state == GOROUTINE_RUNNING)
        return goroutine;
    bool is_in_call = state == GOROUTINE_IN_CALL;
    goroutine.sp = go_number_at(bytes, is_in_call ? layout->g.call_sp : layout->g.sp, WORD);
    goroutine.pc = go_number_at(bytes, is_in_call ? layout->g.call_pc : layout->g.pc, WORD);
    if (HAS_LINK_REGISTER && !is_in_call)
        goroutine.link = go_number_at(bytes, layout->g.link, WORD);
    goroutine.switch_count = (uint16_t)go_number_at(bytes, layout->g.switch_count, 1);
    if (state == GOROUTINE_PARKED)
        goroutine.wait_reason = (uint16_t)go_number_at(bytes, layout->g.wait_reason, 1);
    return goroutine;
}

bool goroutine_read(const struct go_process *process, uint64_t address, struct goroutine *goroutine)
{
    char bytes[MAX_GOROUTINE_SIZE];
    if (!go_read(process, address, bytes, process->layout->g.size))
        return false;
    *goroutine = goroutine_decode(process->layout, bytes);
    return true;
}

struct thread_fields {
    uint64_t id;
    uint64_t goroutine;
    uint64_t next;
};

static bool read_thread(const struct go_process *process, uint64_t address,
                        struct thread_fields *fields)
{
    const struct go_runtime_layout *layout = process->layout;
    const struct iovec places[] = {go_place(address + layout->m.id, WORD),
                                   go_place(address + layout->m.goroutine, WORD),
                                   go_place(address + layout->m.next, WORD)};
    return go_read_places(process, places, COUNT_OF(places), fields);
}

/* New threads are put first. Those that have ended stay known, as their waits may be to come. */
static void find_new_threads(struct go_threads *threads, const struct go_process *process,
                             bool reads_all)
{
    uint64_t first;
    if (!go_read_variable(process, process->layout->threads, &first, sizeof first) ||
        (first == threads->first && !reads_all))
        return;
    if (threads->by_tid.count > MAX_THREADS)
        map_deinit(&threads->by_tid);
    uint32_t locality = proc_is_in_other_namespace(process->pid, "pid") ? TID_IS_LOCAL : 0;
    bool have_all_started = true;
    struct thread_fields fields = {.next = first};
    for (size_t count = 0; fields.next && count < MAX_THREADS; count++) {
        uint64_t address = fields.next;
        if (!read_thread(process, address, &fields))
            return;
        /* A spare one, for a thread of C's that calls Go, has a goroutine but no id. */
        have_all_started &= fields.id || fields.goroutine;
        if (fields.id)
            map_insert(&threads->by_tid,
                       (uint32_t)thread_ids_translate(&threads->local_ids, process->pid,
                                                      (uint32_t)fields.id | locality))
                ->number = address;
    }
    threads->first = have_all_started ? first : 0;
}

bool go_threads_has(struct go_threads *threads, const struct go_process *process, pid_t tid)
{
    if (!map_find(&threads->by_tid, (uint32_t)tid))
        find_new_threads(threads, process, false);
    return map_find(&threads->by_tid, (uint32_t)tid);
}

uint64_t go_threads_goroutine(struct go_threads *threads, const struct go_process *process,
                              pid_t tid)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        const struct map_entry *known = map_find(&threads->by_tid, (uint32_t)tid);
        struct thread_fields fields;
        /* C's threads take turns at the spare ones. */
        if (known && read_thread(process, known->number, &fields) &&
            (fields.id == (uint64_t)tid || threads->local_ids.known.count))
            return fields.goroutine;
        if (!attempt)
            find_new_threads(threads, process, true);
    }
    return 0;
}

void go_threads_deinit(struct go_threads *threads)
{
    map_deinit(&threads->by_tid);
    thread_ids_deinit(&threads->local_ids);
}
