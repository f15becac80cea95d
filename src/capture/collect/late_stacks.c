#include "capture/collect/late_stacks.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"
#include "unwind/go_frames.h"

enum {
    /* Callers that take turns at random pass for such a run once in 2^15 times. */
    LONG_RUN = 16,
    /* Reading takes at most one part in this many of the recorder's time. */
    TIME_SHARE = 4,
    MAX_TOUCHED_AHEAD = 64, /* threads */
    MAX_HELD_FRAMES = 1 << 20,
    /* A thread that uses this much may soon fall short, so its whole samples are kept too. */
    DEEP_STACK = 16 << 10,
    LARGEST_COPY = 64 << 10,
};

/* How long a thread is watched after a sample fell short, or distrusted after a quick change. */
#define WATCH_NS (50 * MILLISECOND)
#define DISTRUST_NS (10 * SECOND)

/* It shows the stack at some moment between its two times, which preemption can set far apart. */
struct late_read {
    int64_t begin_ns;
    int64_t end_ns;
    struct outer_stack *stack;
};

struct late_thread {
    pid_t pid;
    pid_t tid;
    VECTOR(struct late_sample) samples; /* of the current batch */
    VECTOR(struct late_read) reads;     /* and the last few of the one before */
    struct outer_reader reader;
    struct unwind_trail deepest; /* among the samples since the last read */
    bool wants_read;
    uint64_t touch_at; /* or 0 */
    bool was_touched;
    bool awaits_next_sample; /* which shows whether the last read was of frames already left */
    int64_t last_short_ns;
    int64_t last_deep_ns;
    uint64_t distrusted_sp; /* of the outermost frame whose callers changed quickly */
    int64_t distrusted_until_ns;
};

static bool fell_short(const struct late_sample *sample, const struct unwind_trail *trail)
{
    return trail->last.cfa > trail->last.sp && (sample->truncation == TRUNCATED_PAST_COPY ||
                                                sample->truncation == TRUNCATED_UNTOUCHED_PAGE);
}

bool late_stacks_is_watching(const struct late_stacks *late, pid_t tid)
{
    return map_find(&late->threads, (uint32_t)tid);
}

bool late_stacks_has_short_samples(const struct late_stacks *late)
{
    map_each (entry, &late->threads) {
        const struct late_thread *thread = entry->pointer;
        if (thread->samples.count)
            return true;
    }
    return false;
}

static void add_whole_sample(struct late_stacks *late, struct late_thread *thread, int64_t time_ns,
                             const code_frame_vector *frames, const struct unwind_trail *trail)
{
    if (late->held_frames > MAX_HELD_FRAMES || trail->extents.count != frames->count ||
        (thread->reads.count && time_ns < vector_last(&thread->reads).end_ns))
        return;
    struct outer_stack *stack = outer_stack_new(frames, trail);
    if (!stack)
        return;
    late->held_frames += frames->count;
    vector_push(&thread->reads, {.begin_ns = time_ns, .end_ns = time_ns, .stack = stack});
}

static struct late_thread *watch(struct late_stacks *late, const struct late_sample *sample)
{
    struct map_entry *entry = map_insert(&late->threads, (uint32_t)sample->tid);
    if (!entry->pointer)
        entry->pointer = must_calloc(1, sizeof(struct late_thread));
    struct late_thread *thread = entry->pointer;
    thread->pid = sample->pid;
    thread->tid = sample->tid;
    thread->last_deep_ns = sample->time_ns;
    return thread;
}

static void note_short_sample(struct late_stacks *late, const struct late_sample *sample,
                              const struct unwind_trail *trail)
{
    struct late_thread *thread = watch(late, sample);
    vector_push(&thread->samples, *sample);
    vector_last(&thread->samples).last = trail->last;
    if (!thread->wants_read || trail->last.sp <= thread->deepest.last.sp)
        thread->deepest = (struct unwind_trail){
            .last = trail->last, .registers = trail->registers, .interrupted = trail->interrupted};
    thread->wants_read = true;
    thread->awaits_next_sample = false;
    thread->last_short_ns = sample->time_ns;
    if (sample->truncation == TRUNCATED_UNTOUCHED_PAGE) {
        thread->touch_at = thread->deepest.last.sp;
        late->wants_pool_touched |= late->untouched_pid != sample->pid;
        late->untouched_pid = sample->pid;
    }
}

void late_stacks_note(struct late_stacks *late, const struct late_sample *sample,
                      const code_frame_vector *frames, const struct unwind_trail *trail)
{
    if (fell_short(sample, trail)) {
        note_short_sample(late, sample, trail);
        return;
    }
    uint64_t used = trail->last.sp - sample->sp;
    bool is_deep = !sample->truncation && used >= DEEP_STACK && used < LARGEST_COPY;
    struct late_thread *thread =
        is_deep ? watch(late, sample) : map_pointer(&late->threads, (uint32_t)sample->tid);
    if (!thread)
        return;
    /* Frames that have returned stay in memory, and could be joined to the wrong callers. */
    if (thread->awaits_next_sample)
        outer_stack_release(thread->reads.items[--thread->reads.count].stack);
    thread->awaits_next_sample = thread->wants_read = false;
    if (!sample->truncation)
        add_whole_sample(late, thread, sample->time_ns, frames, trail);
    if (is_deep && !thread->was_touched && sample->pid == late->untouched_pid)
        thread->touch_at = sample->sp;
}

static void read_thread(struct late_stacks *late, struct late_thread *thread,
                        const struct process_table *processes)
{
    const struct process *process = process_table_find(processes, thread->pid);
    if (!thread->wants_read || !process || late->held_frames > MAX_HELD_FRAMES)
        return;
    thread->wants_read = false;
    /* A thread that has returned and gone to sleep has no next sample to give that away. */
    if (proc_blocked_stack_pointer(thread->pid, thread->tid) > thread->deepest.last.sp)
        return;
    const struct outer_stack *known = thread->reader.last;
    int64_t begin_ns = monotonic_ns();
    struct outer_stack *stack =
        outer_stack_read(&thread->reader, process, &thread->deepest, &late->scratch);
    if (!stack)
        return;
    late->held_frames += stack == known ? 0 : stack->frames.count;
    vector_push(
        &thread->reads,
        {.begin_ns = begin_ns, .end_ns = monotonic_ns(), .stack = outer_stack_retain(stack)});
    thread->awaits_next_sample = true;
}

/* A process's threads mostly run the same code, with the same unused buffers. */
static void touch_waiting_threads(struct late_stacks *late)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(late->untouched_pid, &tids);
    for (size_t i = 0; i < LESSER(tids.count, MAX_TOUCHED_AHEAD); i++) {
        uint64_t sp = proc_blocked_stack_pointer(late->untouched_pid, (pid_t)tids.items[i]);
        if (sp)
            outer_stack_touch(late->untouched_pid, sp, &late->scratch);
    }
    late->wants_pool_touched = false;
}

bool late_stacks_read(struct late_stacks *late, const struct process_table *processes)
{
    int64_t start_ns = monotonic_ns();
    bool is_watching = false;
    map_each (entry, &late->threads) {
        struct late_thread *thread = entry->pointer;
        if (thread->touch_at)
            outer_stack_touch(thread->pid, thread->touch_at, &late->scratch);
        thread->was_touched |= thread->touch_at != 0;
        thread->touch_at = 0;
        if (start_ns >= late->next_read_ns)
            read_thread(late, thread, processes);
        is_watching |= start_ns < thread->last_short_ns + WATCH_NS;
    }
    if (late->wants_pool_touched)
        touch_waiting_threads(late);
    if (start_ns >= late->next_read_ns)
        late->next_read_ns = start_ns + TIME_SHARE * (monotonic_ns() - start_ns);
    return is_watching;
}

/* Consecutive reads that found the same callers for a frame. */
struct run {
    int64_t first_ns; /* when the first read ended */
    int64_t last_ns;  /* when the last one began */
    size_t reads;
    const struct outer_stack *stack;
    const struct outer_frame *frame;
};

typedef VECTOR(struct run) run_vector;

static void find_runs(const struct late_thread *thread, struct frame_extent extent,
                      run_vector *runs)
{
    runs->count = 0;
    const struct outer_stack *stack = NULL;
    const struct outer_frame *frame = NULL;
    vector_each (read, &thread->reads) {
        frame = read->stack == stack ? frame : outer_stack_find(read->stack, extent);
        stack = read->stack;
        if (!frame)
            continue;
        if (!runs->count || vector_last(runs).frame->callers_hash != frame->callers_hash)
            vector_push(runs, {.first_ns = read->end_ns, .stack = stack, .frame = frame});
        vector_last(runs).last_ns = read->begin_ns;
        vector_last(runs).reads++;
    }
}

/* The first and the last run may be parts of longer ones. */
static bool changes_quickly(const run_vector *runs)
{
    for (size_t i = 1; i + 1 < runs->count; i++)
        if (runs->items[i].reads < LONG_RUN)
            return true;
    return false;
}

static void look_for_quick_changes(struct late_thread *thread, run_vector *runs)
{
    int64_t now_ns = monotonic_ns();
    if (now_ns > thread->distrusted_until_ns)
        thread->distrusted_sp = 0;
    vector_each (sample, &thread->samples) {
        if (sample > thread->samples.items && sample->last.sp == sample[-1].last.sp)
            continue;
        find_runs(thread, sample->last, runs);
        if (changes_quickly(runs)) {
            thread->distrusted_sp = GREATER(thread->distrusted_sp, sample->last.sp);
            thread->distrusted_until_ns = now_ns + DISTRUST_NS;
        }
    }
}

struct completion {
    struct batch *batch;
    struct map outer_ids;     /* an outer_frame's address to the id of the stack of its callers */
    struct map completed_ids; /* that id and a truncated stack's, to the whole stack's */
    code_frame_vector frames;
};

static uint32_t add_callers(struct completion *completion, const struct run *run)
{
    const struct outer_frame *root = &vector_last(&run->stack->frames);
    const struct outer_frame *known = run->frame;
    while (known < root && !map_find(&completion->outer_ids, (uintptr_t)known))
        known++;
    uint32_t id =
        known < root ? (uint32_t)map_find(&completion->outer_ids, (uintptr_t)known)->number : 0;
    for (; known > run->frame; known--) {
        if (!go_frame_is_elided(known->code, known == root))
            id = batch_add_frame(completion->batch, id, known->code);
        map_insert(&completion->outer_ids, (uintptr_t)(known - 1))->number = id;
    }
    return id;
}

/* 0 if it would have too many frames. */
static uint32_t complete_stack(struct completion *completion, const struct run *run,
                               uint32_t truncated)
{
    uint32_t id = add_callers(completion, run);
    struct map_entry *entry = map_insert(&completion->completed_ids, map_key_pair(id, truncated));
    if (entry->number)
        return (uint32_t)entry->number;
    code_frame_vector *inner = &completion->frames;
    batch_read_stack(completion->batch, truncated, inner);
    inner->count--; /* the marker at the root */
    if (inner->count + (size_t)(&vector_last(&run->stack->frames) - run->frame) >
        MAX_UNWOUND_FRAMES)
        return 0;
    for (size_t i = inner->count; i--;)
        id = batch_add_frame(completion->batch, id, inner->items[i]);
    entry->number = id;
    return id;
}

static void complete_thread(struct late_thread *thread, struct completion *completion)
{
    AUTO_VECTOR run_vector runs = {0};
    look_for_quick_changes(thread, &runs);
    vector_each (sample, &thread->samples) {
        if (sample->last.sp <= thread->distrusted_sp)
            continue;
        find_runs(thread, sample->last, &runs);
        size_t after = vector_upper_bound(&runs, first_ns, sample->time_ns);
        const struct run *run = after ? &runs.items[after - 1] : NULL;
        if (!run || run->reads < LONG_RUN || run->last_ns < sample->time_ns)
            continue;
        struct chunk_sample *stored = batch_sample_at(completion->batch, sample->place);
        uint32_t whole = complete_stack(completion, run, stored->stack);
        if (!whole)
            continue;
        stored->stack = whole;
        sample->weights[sample->truncation] -= (int64_t)stored->weight;
        sample->weights[STACK_IS_WHOLE] += (int64_t)stored->weight;
    }
}

static void keep_last_reads(struct late_thread *thread, size_t kept)
{
    size_t dropped = thread->reads.count - LESSER(kept, thread->reads.count);
    for (size_t i = 0; i < thread->reads.count; i++) {
        if (i < dropped)
            outer_stack_release(thread->reads.items[i].stack);
        else
            thread->reads.items[i - dropped] = thread->reads.items[i];
    }
    thread->reads.count -= dropped;
}

static void destroy_thread(struct late_thread *thread)
{
    keep_last_reads(thread, 0);
    outer_stack_release(thread->reader.last);
    vector_free(&thread->reads);
    vector_free(&thread->samples);
    free(thread);
}

void late_stacks_complete(struct late_stacks *late, const struct process_table *processes,
                          struct batch *batch)
{
    struct completion completion = {.batch = batch};
    AUTO_VECTOR u32_vector forgotten = {0};
    int64_t now_ns = monotonic_ns();
    map_each (entry, &late->threads) {
        struct late_thread *thread = entry->pointer;
        read_thread(late, thread, processes);
        complete_thread(thread, &completion);
        /* Its keys are addresses in this thread's stacks, which may now be freed. */
        map_deinit(&completion.outer_ids);
        thread->samples.count = 0;
        keep_last_reads(thread, 2 * LONG_RUN);
        if (now_ns > GREATER(thread->last_deep_ns + SECOND, thread->distrusted_until_ns))
            vector_push(&forgotten, (uint32_t)entry->key);
    }
    vector_each (tid, &forgotten) {
        destroy_thread(map_pointer(&late->threads, *tid));
        map_remove(&late->threads, *tid);
    }
    late->held_frames = 0;
    map_deinit(&completion.completed_ids);
    vector_free(&completion.frames);
}

void late_stacks_deinit(struct late_stacks *late)
{
    map_each (entry, &late->threads)
        destroy_thread(entry->pointer);
    map_deinit(&late->threads);
    buffer_deinit(&late->scratch);
}
