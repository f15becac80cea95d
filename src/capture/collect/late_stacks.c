#include "capture/collect/late_stacks.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"

enum {
    /* Reading takes at most one part in this many of the recorder's time. */
    TIME_SHARE = 4,
    MAX_TOUCHED_AHEAD = 64, /* threads */
    /* A thread that uses this much may soon fall short, so its frames' places are kept. */
    DEEP_STACK = 16 << 10,
    LARGEST_COPY = 64 << 10,
};

/* How long the rings are drained often after a sample fell short, and its thread is remembered. */
#define WATCH_NS (50 * MILLISECOND)
#define REMEMBER_NS SECOND
/* Lets the two reads of a proof follow each other at once. */
#define SAVED_UP_NS (40 * MILLISECOND)

struct late_thread {
    pid_t pid;
    int64_t exec_ns; /* of the program that its proofs are about */
    struct prover prover;
    uint64_t touch_at; /* or 0 */
    bool was_touched;
    int64_t last_short_ns;
    int64_t last_deep_ns;
};

static bool fell_short(const struct late_sample *sample)
{
    struct frame_extent last = sample->unwound.trail->last;
    return last.cfa > last.sp && (sample->truncation == TRUNCATED_PAST_COPY ||
                                  sample->truncation == TRUNCATED_UNTOUCHED_PAGE);
}

bool late_stacks_is_watching(const struct late_stacks *late, pid_t tid)
{
    return map_find(&late->threads, (uint32_t)tid);
}

static void destroy_thread(struct late_thread *thread)
{
    prover_deinit(&thread->prover);
    free(thread);
}

void late_stacks_forget_thread(struct late_stacks *late, pid_t tid)
{
    struct late_thread *thread = map_pointer(&late->threads, (uint32_t)tid);
    if (!thread)
        return;
    destroy_thread(thread);
    map_remove(&late->threads, (uint32_t)tid);
}

static bool is_of_program(const struct late_thread *thread, const struct process *process)
{
    return process && process->pid == thread->pid && process->exec_ns == thread->exec_ns;
}

static struct late_thread *watch(struct late_stacks *late, const struct late_sample *sample)
{
    struct map_entry *entry = map_insert(&late->threads, (uint32_t)sample->tid);
    struct late_thread *thread = entry->pointer;
    if (!thread) {
        thread = entry->pointer = must_calloc(1, sizeof *thread);
        thread->pid = sample->process->pid;
        thread->exec_ns = sample->process->exec_ns;
        thread->prover = (struct prover){.commons = &late->commons, .tid = sample->tid};
    }
    thread->last_deep_ns = sample->time_ns;
    return thread;
}

static uint32_t note_short_sample(struct late_stacks *late, const struct late_sample *sample,
                                  struct batch *batch)
{
    struct late_thread *thread = watch(late, sample);
    thread->last_short_ns = sample->time_ns;
    if (sample->truncation == TRUNCATED_UNTOUCHED_PAGE) {
        thread->touch_at = LESSER(thread->touch_at ?: UINT64_MAX, sample->unwound.trail->last.sp);
        late->wants_pool_touched |= late->untouched_pid != thread->pid;
        late->untouched_pid = thread->pid;
    }
    return prover_note_short(&thread->prover, sample->process, sample->time_ns, sample->unwound,
                             batch);
}

uint32_t late_stacks_note(struct late_stacks *late, const struct late_sample *sample,
                          struct batch *batch)
{
    struct late_thread *thread = map_pointer(&late->threads, (uint32_t)sample->tid);
    if (thread && !is_of_program(thread, sample->process)) {
        late_stacks_forget_thread(late, sample->tid);
        thread = NULL;
    }
    if (thread)
        prover_note_pc(&thread->prover, sample->snapshot->registers.values[REGISTER_PC]);
    if (fell_short(sample))
        return note_short_sample(late, sample, batch);
    uint64_t used = sample->unwound.trail->last.sp - sample->snapshot->stack_address;
    bool is_deep = !sample->truncation && used >= DEEP_STACK && used < LARGEST_COPY;
    thread = is_deep ? watch(late, sample) : thread;
    if (!thread || sample->truncation)
        return 0;
    prover_note_whole(&thread->prover, sample->process, sample->time_ns, sample->unwound);
    if (is_deep && !thread->was_touched && thread->pid == late->untouched_pid)
        thread->touch_at = sample->snapshot->stack_address;
    return 0;
}

/* A process's threads mostly run the same code, with the same unused buffers. */
static void touch_waiting_threads(struct late_stacks *late)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(late->untouched_pid, &tids);
    for (size_t i = 0; i < LESSER(tids.count, MAX_TOUCHED_AHEAD); i++) {
        uint64_t sp = proc_blocked_stack_pointer(late->untouched_pid, (pid_t)tids.items[i]);
        if (sp)
            outer_stack_touch(late->untouched_pid, sp, &late->commons.scratch);
    }
    late->wants_pool_touched = false;
}

static void forget_idle_threads(struct late_stacks *late, const struct process_table *processes,
                                int64_t now_ns)
{
    AUTO_VECTOR u32_vector forgotten = {0};
    map_each (entry, &late->threads) {
        const struct late_thread *thread = entry->pointer;
        if (!is_of_program(thread, process_table_find(processes, thread->pid)) ||
            (!thread->prover.proofs.count && now_ns > thread->last_deep_ns + REMEMBER_NS))
            vector_push(&forgotten, (uint32_t)entry->key);
    }
    vector_each (tid, &forgotten)
        late_stacks_forget_thread(late, (pid_t)*tid);
}

bool late_stacks_read(struct late_stacks *late, const struct process_table *processes,
                      int64_t until_ns)
{
    forget_idle_threads(late, processes, until_ns);
    bool is_watching = false;
    map_each (entry, &late->threads) {
        struct late_thread *thread = entry->pointer;
        const struct process *process = process_table_find(processes, thread->pid);
        if (thread->touch_at)
            outer_stack_touch(thread->pid, thread->touch_at, &late->commons.scratch);
        thread->was_touched |= thread->touch_at != 0;
        thread->touch_at = 0;
        int64_t start_ns = monotonic_ns();
        if (start_ns >= late->next_read_ns) {
            prover_read(&thread->prover, process);
            late->next_read_ns = GREATER(late->next_read_ns, start_ns - SAVED_UP_NS) +
                                 TIME_SHARE * (monotonic_ns() - start_ns);
        }
        prover_keep_up(&thread->prover, process, until_ns);
        is_watching |= until_ns < thread->last_short_ns + WATCH_NS;
    }
    if (late->wants_pool_touched)
        touch_waiting_threads(late);
    return is_watching;
}

void late_stacks_forget_batch(struct late_stacks *late)
{
    map_each (entry, &late->threads)
        prover_forget_batch(&((struct late_thread *)entry->pointer)->prover);
    entrance_cache_trim(&late->commons.entrances);
}

void late_stacks_deinit(struct late_stacks *late)
{
    map_each (entry, &late->threads)
        destroy_thread(entry->pointer);
    map_deinit(&late->threads);
    entrance_cache_deinit(&late->commons.entrances);
    buffer_deinit(&late->commons.scratch);
}
