#include "import/go/samples.h"

#include "base/clock.h"
#include "recording/goroutines.h"

#define RUNNING_PERIOD_NS (100 * MICROSECOND)

enum {
    CPU_STREAM,
    WAIT_STREAM,
    TELLING_FRAMES = 6,
    LONGEST_REASON = 64,
    MAX_PATH_REGIONS = 64,
    FULL_SAMPLES = 1 << 14,
};

struct go_cause {
    enum wait_kind kind;
    bool is_runtimes_own; /* a worker with nothing to do: it is drawn, and has no weight */
    char state[LONGEST_REASON + 1];
};

/* By the start of the reason that the trace gives. */
static const struct blocking {
    const char *start;
    enum wait_kind kind;
} reasons[] = {{"chan ", WAIT_CHANNEL},      {"select", WAIT_CHANNEL},
               {"network", WAIT_NETWORK},    {"sleep", WAIT_SLEEP},
               {"sync.", WAIT_CONDITION},    {"GC ", WAIT_GC},
               {"wait until GC", WAIT_GC},   {"preempted", WAIT_GC},
               {"coroutine", WAIT_CONDITION}},
  /* By a function near the leaf, as "sync" covers several and an early wait has no reason. */
    callers[] = {{"sync.(*Mutex)", WAIT_LOCK},
                 {"sync.(*RWMutex)", WAIT_LOCK},
                 {"internal/sync.(*Mutex)", WAIT_LOCK},
                 {"internal/poll.(*fdMutex)", WAIT_LOCK},
                 {"sync.", WAIT_CONDITION},
                 {"runtime.chan", WAIT_CHANNEL},
                 {"runtime.select", WAIT_CHANNEL},
                 {"runtime.netpollblock", WAIT_NETWORK},
                 {"time.Sleep", WAIT_SLEEP},
                 {"runtime.gc", WAIT_GC},
                 {"runtime.GC", WAIT_GC},
                 {"os.(*Process).", WAIT_CHILD}};

static void begin_batch(struct go_samples *samples)
{
    samples->batch = must_calloc(1, sizeof *samples->batch);
    samples->batch_number++;
    map_deinit(&samples->shared_tags);
    map_deinit(&samples->threads);
    struct chunk *chunk = &samples->batch->chunk;
    samples->goroutine_key = string_table_intern(&chunk->strings, TAG_GOROUTINE);
    string_id sampler = string_table_intern(&chunk->strings, WAITS_BY_TRACING);
    vector_push(&chunk->sampled, {.stream = {1, samples->sequences[CPU_STREAM]},
                                  .type = CPU_SAMPLE_TYPE,
                                  .period = samples->cpu_period_ns,
                                  .sampler = sampler});
    vector_push(&chunk->sampled, {.stream = {3, samples->sequences[WAIT_STREAM]},
                                  .type = WAIT_SAMPLE_TYPE,
                                  .period = 1,
                                  .sampler = sampler});
}

void go_samples_init(struct go_samples *samples, const struct go_annotations *annotations,
                     int64_t cpu_period_ns)
{
    *samples = (struct go_samples){.annotations = annotations,
                                   .cpu_period_ns = cpu_period_ns ?: RUNNING_PERIOD_NS,
                                   .has_cpu_samples = cpu_period_ns};
    begin_batch(samples);
}

static enum wait_kind kind_by_callers(const struct go_stack *stack)
{
    for (size_t row = 0; stack && row < COUNT_OF(callers); row++)
        for (size_t i = 0; i < LESSER(stack->frames.count, TELLING_FRAMES); i++)
            if (starts_with(go_frame_name(stack->frames.items[i]), callers[row].start))
                return callers[row].kind;
    return WAIT_OTHER;
}

/* Zeroed but for its state, if it is new. */
static struct go_cause *find_cause(struct go_samples *samples, struct text state,
                                   const struct go_stack *stack, bool *is_new)
{
    struct map_entry *entry = map_insert(
        &samples->causes, hash_pair(hash_bytes(state.start, state.length), (uintptr_t)stack));
    *is_new = !entry->pointer;
    if (*is_new) {
        struct go_cause *cause = entry->pointer = must_calloc(1, sizeof *cause);
        memcpy(cause->state, state.start, LESSER(state.length, LONGEST_REASON));
    }
    return entry->pointer;
}

const struct go_cause *go_cause_of_block(struct go_samples *samples, struct text reason,
                                         const struct go_stack *stack)
{
    bool is_new;
    struct go_cause *cause = find_cause(samples, reason, stack, &is_new);
    if (!is_new)
        return cause;
    for (size_t i = 0; i < COUNT_OF(reasons) && !cause->kind; i++)
        cause->kind = text_starts_with(reason, reasons[i].start) ? reasons[i].kind : WAIT_OTHER;
    if (!reason.length || text_is(reason, "sync"))
        cause->kind = kind_by_callers(stack) ?: reason.length ? WAIT_CONDITION : WAIT_OTHER;
    cause->is_runtimes_own = text_is(reason, "system goroutine wait") ||
                             text_is(reason, "GC background sweeper wait") ||
                             (!reason.length && stack && starts_with(stack->root, "runtime."));
    return cause;
}

const struct go_cause *go_cause_of_syscall(struct go_samples *samples, const struct go_stack *stack)
{
    bool is_new;
    struct go_cause *cause = find_cause(samples, TEXT("syscall"), stack, &is_new);
    if (is_new && kind_by_callers(stack) == WAIT_CHILD)
        cause->kind = WAIT_CHILD;
    return cause;
}

static const struct go_cause *runqueue_cause(struct go_samples *samples, struct text state)
{
    bool is_new;
    struct go_cause *cause = find_cause(samples, state, NULL, &is_new);
    cause->kind = WAIT_RUNQUEUE;
    return cause;
}

const struct go_cause *go_cause_of_runqueue(struct go_samples *samples)
{
    return samples->runqueue = samples->runqueue ?: runqueue_cause(samples, TEXT("runnable"));
}

static uint32_t stack_id(struct go_samples *samples, struct go_stack *stack, bool is_runnable)
{
    struct batch *batch = samples->batch;
    if (!stack)
        return batch_add_frame(batch, 0,
                               marker_frame(is_runnable ? MARKER_RUNQUEUE : MARKER_UNKNOWN));
    if (stack->batch_number != samples->batch_number) {
        stack->batch_number = samples->batch_number;
        stack->batch_ids[false] = batch_add_stack(
            batch, &stack->frames, 0,
            stack->frames.count == GO_MAX_FRAMES ? TRUNCATED_BY_TOOL : STACK_IS_WHOLE);
        stack->batch_ids[true] = 0;
    }
    if (is_runnable && !stack->batch_ids[true])
        stack->batch_ids[true] =
            batch_add_frame(batch, stack->batch_ids[false], marker_frame(MARKER_RUNQUEUE));
    return stack->batch_ids[is_runnable];
}

static uint32_t thread_id(struct batch *batch, uint32_t thread, const char *name)
{
    return batch_add_identity(
        batch, (struct thread_identity){.tid = (pid_t)thread, .name = name, .process_name = ""});
}

static void enter_batch(struct go_samples *samples, struct traced_goroutine *goroutine)
{
    struct batch *batch = samples->batch;
    uint64_t task = go_annotations_task_of(samples->annotations, goroutine);
    if (goroutine->batch_number != samples->batch_number) {
        goroutine->batch_number = samples->batch_number;
        struct map_entry *thread = map_insert(&samples->threads, (uintptr_t)goroutine->function);
        thread->number = thread->number ?: thread_id(batch, 0, goroutine->function);
        goroutine->thread_id = (uint32_t)thread->number;
        memset(goroutine->recent_tags, 0, sizeof goroutine->recent_tags);
        goroutine->has_labels = false;
    }
    if (goroutine->has_labels && task == goroutine->task)
        return;
    goroutine->task = task;
    goroutine->has_labels = true;
    struct buffer *path = &samples->path;
    path->count = 0;
    for (size_t i = 0; i < LESSER(goroutine->regions.count, MAX_PATH_REGIONS); i++) {
        buffer_add(path, "/", i > 0);
        buffer_add_text(path, goroutine->regions.items[i].name);
    }
    goroutine->labels_id = batch_add_labels(
        batch, goroutine->regions.count ? vector_last(&goroutine->regions).name : TEXT(""),
        buffer_text(path), samples->merges_ids ? task != 0 : task);
}

/* `cause` is NULL for CPU time. */
static uint32_t add_shared_tags(struct batch *batch, const char *creator,
                                const struct go_cause *cause, bool is_cut)
{
    const struct sample_tag created_by = {.key = TAG_CREATED_BY, .text = creator};
    uint32_t id = batch_add_tags(batch, 0, &created_by, *creator != 0);
    if (!cause)
        return id;
    /* Go's profiles leave out a wait that lacks an end, and each kind's total is to be theirs. */
    AUTO_FREE char *cut = is_cut ? format_string(ON_CUT "%s", wait_kind_names[cause->kind]) : NULL;
    struct sample_tag tags[3] = {
        {.key = TAG_WAIT, .text = wait_kind_names[is_cut ? WAIT_OTHER : cause->kind]}};
    size_t count = 1;
    if (*cause->state && !is_cut)
        tags[count++] = (struct sample_tag){.key = TAG_STATE, .text = cause->state};
    if (is_cut || (cause->kind == WAIT_OTHER && *cause->state))
        tags[count++] = (struct sample_tag){.key = TAG_ON, .text = cut ?: cause->state};
    return batch_add_tags(batch, id, tags, count);
}

static bool may_be_idle(const struct traced_goroutine *goroutine, const struct go_cause *cause)
{
    return cause && !goroutine->labels_id &&
           (cause->kind == WAIT_NETWORK || wait_may_be_for_work(cause->kind, "", ""));
}

static uint32_t tags_id(struct go_samples *samples, struct traced_goroutine *goroutine,
                        const struct go_cause *cause, bool is_cut)
{
    struct map_entry *known = map_insert(
        &samples->shared_tags, hash_pair((uintptr_t)goroutine->creator, (uintptr_t)cause + is_cut));
    if (!known->number)
        known->number = 1 + add_shared_tags(samples->batch, goroutine->creator, cause, is_cut);
    uint32_t shared = (uint32_t)known->number - 1;
    if (samples->merges_ids && !may_be_idle(goroutine, cause))
        return shared;
    /* Most goroutines are gone after a few waits, so it is not worth looking further for a twin. */
    struct recent_tags *recent = &goroutine->recent_tags[shared % COUNT_OF(goroutine->recent_tags)];
    struct chunk *chunk = &samples->batch->chunk;
    if (!recent->whole || recent->shared != shared) {
        vector_push(
            &chunk->tags,
            {.previous = shared, .key = samples->goroutine_key, .number = (int64_t)goroutine->id});
        *recent = (struct recent_tags){.shared = shared, .whole = (uint32_t)chunk->tags.count};
    }
    return recent->whole;
}

static void add_wait(struct go_samples *samples, struct traced_goroutine *goroutine,
                     int64_t time_ns, const struct go_cause *cause, struct go_stack *stack,
                     bool is_cut)
{
    int64_t length_ns = time_ns - goroutine->since_ns;
    if (length_ns <= 0 || (cause->is_runtimes_own && samples->merges_ids))
        return;
    enter_batch(samples, goroutine);
    vector_push(&samples->batch->chunk.sampled.items[WAIT_STREAM].samples,
                {.time_ns = time_ns,
                 .weight = cause->is_runtimes_own ? 0 : (uint64_t)length_ns,
                 .length_ns = length_ns,
                 .thread = goroutine->thread_id,
                 .stack = stack_id(samples, stack, cause->kind == WAIT_RUNQUEUE),
                 .labels = goroutine->labels_id,
                 .tags = tags_id(samples, goroutine, cause, is_cut)});
}

/* Where a run ended says nothing of where its time went, so only the first function is shown. */
static void add_run(struct go_samples *samples, struct traced_goroutine *goroutine, int64_t time_ns)
{
    if (samples->has_cpu_samples)
        return;
    if (goroutine->assist) {
        add_wait(samples, goroutine, time_ns, go_cause_of_block(samples, TEXT("GC assist"), NULL),
                 goroutine->assist, false);
        return;
    }
    samples->unweighted_ns += time_ns - goroutine->since_ns;
    if (samples->unweighted_ns < RUNNING_PERIOD_NS)
        return;
    struct batch *batch = samples->batch;
    enter_batch(samples, goroutine);
    uint32_t root = goroutine->root.module ? batch_add_frame(batch, 0, goroutine->root) : 0;
    vector_push(&batch->chunk.sampled.items[CPU_STREAM].samples,
                {.time_ns = time_ns,
                 .weight = (uint64_t)(samples->unweighted_ns / RUNNING_PERIOD_NS),
                 .thread = goroutine->thread_id,
                 .stack = root ?: batch_add_frame(batch, 0, marker_frame(MARKER_UNSAMPLED)),
                 .labels = goroutine->labels_id,
                 .tags = tags_id(samples, goroutine, NULL, false)});
    samples->unweighted_ns %= RUNNING_PERIOD_NS;
}

void go_samples_change(struct go_samples *samples, struct traced_goroutine *goroutine,
                       int64_t time_ns, const struct go_cause *next)
{
    /* Go's profile of the scheduler's delays leaves these out, so they have a state of their own.
     */
    if (goroutine->wait && goroutine->wait->kind == WAIT_RUNQUEUE && !goroutine->has_run)
        goroutine->wait = runqueue_cause(samples, TEXT("before its first run"));
    if (goroutine->wait)
        add_wait(samples, goroutine, time_ns, goroutine->wait, goroutine->stack, goroutine->is_cut);
    else
        add_run(samples, goroutine, time_ns);
    goroutine->since_ns = time_ns;
    goroutine->has_run |= !next;
    goroutine->wait = next;
    goroutine->is_cut = false;
}

void go_samples_add_cpu(struct go_samples *samples, struct traced_goroutine *goroutine,
                        uint32_t thread, int64_t time_ns, struct go_stack *stack)
{
    if (goroutine)
        enter_batch(samples, goroutine);
    vector_push(&samples->batch->chunk.sampled.items[CPU_STREAM].samples,
                {.time_ns = time_ns,
                 .weight = 1,
                 .thread = thread_id(samples->batch, thread, ""),
                 .stack = stack_id(samples, stack, false),
                 .labels = goroutine ? goroutine->labels_id : 0,
                 .tags = goroutine ? tags_id(samples, goroutine, NULL, false) : 0});
}

bool go_samples_is_full(const struct go_samples *samples)
{
    const struct chunk *chunk = &samples->batch->chunk;
    /* Each batch has its stacks afresh, which must not outweigh its samples. */
    return chunk->sampled.items[WAIT_STREAM].samples.count >
               FULL_SAMPLES + 8 * chunk->stacks.count ||
           batch_is_full(samples->batch);
}

void go_samples_flush(struct go_samples *samples, struct recording_packer *packer)
{
    struct batch *batch = samples->batch;
    batch_symbolize(batch, NULL);
    recording_packer_add(packer, &batch->chunk);
    for (size_t i = 0; i < COUNT_OF(samples->sequences); i++)
        samples->sequences[i] += batch->chunk.sampled.items[i].samples.count;
    batch_destroy(batch);
    begin_batch(samples);
}

void go_samples_deinit(struct go_samples *samples)
{
    batch_destroy(samples->batch);
    map_each (entry, &samples->causes)
        free(entry->pointer);
    map_deinit(&samples->causes);
    map_deinit(&samples->shared_tags);
    map_deinit(&samples->threads);
    buffer_deinit(&samples->path);
}
