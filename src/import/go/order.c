/*
 * The problem. Each thread writes its own events, and their clocks may disagree. A goroutine moves
 * between threads, so its start on one can be stamped before its unblock on another.
 *
 * The approach. Goroutines, the scheduler's processors ("P") and the collector are each a state
 * machine, and an event that takes one over from another thread has that machine's next sequence
 * number. So of the threads' next events, some can pass and some must wait. Of those that can, the
 * earliest goes first: time settles only what the numbers leave open.
 *
 *   thread 1:  block g7 ......................    start g7 #2 is the earliest, but g7 is at #0 and
 *   thread 2:  start g7 #2 @10 ...............    waiting. It stalls until the unblock has passed.
 *   thread 3:  unblock g7 #1 @12 .............
 *
 * A trace in which no event can pass, or in which one contradicts its machine, is damaged.
 */
#include "import/go/order.h"

#include "base/min_heap.h"

enum proc_status {
    PROC_RUNNING = 1,
    PROC_IDLE,
    PROC_IN_SYSCALL,
    PROC_ABANDONED, /* in a system call, by a thread that has gone */
};

enum {
    /* Stalled events are tried again after each that passes. Real traces need a few per cent. */
    FREE_RETRIES = 1 << 22,
    RETRIES_PER_EVENT = 64,
};

enum verdict {
    PASSES,
    STALLS,
    CONTRADICTS,
};

struct proc {
    uint64_t status;
    struct go_sequence sequence;
};

struct thread {
    struct ordered_goroutine *goroutine; /* these two may be NULL */
    struct proc *proc;
    /* In the current generation. */
    const struct go_batch *batch;
    const struct go_batch *batches_end;
    struct cursor data;
    struct ordered_event next;
};

#define RECORD_FOR(map, key, type) \
    ({ \
        struct map_entry *entry_ = map_insert(map, key); \
        (type *)(entry_->pointer = entry_->pointer ?: must_calloc(1, sizeof(type))); \
    })

/* If it is the next, it takes the number. */
static bool advances(const struct go_order *order, struct go_sequence *sequence, uint64_t number)
{
    if (sequence->generation != order->generation || number != sequence->number + 1)
        return false;
    sequence->number = number;
    return true;
}

static enum verdict state_proc(struct go_order *order, struct thread *thread,
                               const uint64_t *arguments)
{
    struct proc *proc = RECORD_FOR(&order->procs, arguments[0], struct proc);
    uint64_t status = arguments[1];
    if (proc->status && proc->status != status &&
        !(status == PROC_ABANDONED && proc->status == PROC_IN_SYSCALL))
        return CONTRADICTS;
    proc->status = proc->status ?: status;
    proc->sequence = (struct go_sequence){.generation = order->generation};
    if (status == PROC_RUNNING || status == PROC_IN_SYSCALL)
        thread->proc = proc;
    return PASSES;
}

static enum verdict start_proc(struct go_order *order, struct thread *thread,
                               const uint64_t *arguments)
{
    struct proc *proc = map_pointer(&order->procs, arguments[0]);
    if (!proc || proc->status != PROC_IDLE || thread->proc ||
        !advances(order, &proc->sequence, arguments[1]))
        return STALLS;
    proc->status = PROC_RUNNING;
    thread->proc = proc;
    return PASSES;
}

static enum verdict steal_proc(struct go_order *order, const uint64_t *arguments)
{
    struct proc *proc = map_pointer(&order->procs, arguments[0]);
    if (!proc || proc->status < PROC_IN_SYSCALL || !advances(order, &proc->sequence, arguments[1]))
        return STALLS;
    struct thread *victim = map_pointer(&order->threads, arguments[2]);
    if (proc->status == PROC_IN_SYSCALL) {
        if (!victim || victim->proc != proc)
            return CONTRADICTS;
        victim->proc = NULL;
    }
    proc->status = PROC_IDLE;
    return PASSES;
}

static enum verdict create(struct go_order *order, struct thread *thread, uint64_t status)
{
    uint64_t id = thread->next.raw.arguments[0];
    if (!id || map_find(&order->goroutines, id))
        return CONTRADICTS;
    thread->next.subject = RECORD_FOR(&order->goroutines, id, struct ordered_goroutine);
    *thread->next.subject = (struct ordered_goroutine){
        .id = id, .status = status, .sequence.generation = order->generation};
    return PASSES;
}

/* So that a goroutine that ends is on no other thread. */
static enum verdict put_on(struct thread *thread, struct ordered_goroutine *goroutine)
{
    if (thread->goroutine == goroutine)
        return PASSES;
    if (thread->goroutine || goroutine->is_on_thread)
        return CONTRADICTS;
    thread->goroutine = goroutine;
    goroutine->is_on_thread = true;
    return PASSES;
}

static enum verdict take_off(struct thread *thread, uint64_t old_status, uint64_t new_status)
{
    if (!thread->goroutine || thread->goroutine->status != old_status)
        return CONTRADICTS;
    thread->goroutine->status = new_status;
    thread->goroutine->is_on_thread = false;
    thread->goroutine = NULL;
    return PASSES;
}

static enum verdict state_goroutine(struct go_order *order, struct thread *thread)
{
    const uint64_t *arguments = thread->next.raw.arguments;
    uint64_t status = arguments[2];
    struct ordered_goroutine *known = map_pointer(&order->goroutines, arguments[0]);
    if (status < GO_IS_RUNNABLE || status > GO_IS_WAITING ||
        (known ? known->status != status
               : order->generation != order->first_generation ||
                     create(order, thread, status) != PASSES))
        return CONTRADICTS;
    struct ordered_goroutine *goroutine = thread->next.subject = known ?: thread->next.subject;
    goroutine->sequence = (struct go_sequence){.generation = order->generation};
    /* Another thread may speak for one that is in a system call. */
    return status == GO_IS_RUNNING ? put_on(thread, goroutine)
           : status == GO_IS_IN_SYSCALL
               ? put_on(RECORD_FOR(&order->threads, arguments[1], struct thread), goroutine)
               : PASSES;
}

static bool takes_over(const struct go_order *order, struct thread *thread, uint64_t old_status,
                       uint64_t new_status)
{
    const uint64_t *arguments = thread->next.raw.arguments;
    struct ordered_goroutine *goroutine = map_pointer(&order->goroutines, arguments[0]);
    if (!goroutine || goroutine->status != old_status ||
        !advances(order, &goroutine->sequence, arguments[1]))
        return false;
    goroutine->status = new_status;
    thread->next.subject = goroutine;
    return true;
}

static enum verdict switch_coroutine(const struct go_order *order, struct thread *thread)
{
    if (!takes_over(order, thread, GO_IS_WAITING, GO_IS_RUNNING))
        return STALLS;
    bool ends = thread->next.raw.type == GO_SWITCH_DESTROY;
    return take_off(thread, GO_IS_RUNNING, ends ? GO_HAS_ENDED : GO_IS_WAITING)
               ?: put_on(thread, thread->next.subject);
}

static enum verdict judge_syscall(const struct go_order *order, struct thread *thread)
{
    struct ordered_goroutine *goroutine = thread->goroutine;
    struct proc *proc = thread->proc;
    uint8_t type = thread->next.raw.type;
    if (type == GO_SYSCALL_END_BLOCKED)
        return proc && proc->status == PROC_IN_SYSCALL
                   ? STALLS /* until its P has been stolen */
                   : take_off(thread, GO_IS_IN_SYSCALL, GO_IS_RUNNABLE);
    if (type == GO_DESTROY_SYSCALL) {
        if (proc)
            proc->status = PROC_ABANDONED;
        thread->proc = NULL;
        return take_off(thread, GO_IS_IN_SYSCALL, GO_HAS_ENDED);
    }
    bool begins = type == GO_SYSCALL_BEGIN;
    if (!goroutine || !proc || goroutine->status != (begins ? GO_IS_RUNNING : GO_IS_IN_SYSCALL) ||
        (begins && !advances(order, &proc->sequence, thread->next.raw.arguments[0])))
        return CONTRADICTS;
    goroutine->status = begins ? GO_IS_IN_SYSCALL : GO_IS_RUNNING;
    proc->status = begins ? PROC_IN_SYSCALL : PROC_RUNNING;
    return PASSES;
}

static enum verdict judge_collection(struct go_order *order, const struct go_raw_event *event)
{
    if (order->knows_collector ? event->arguments[0] != order->collector_sequence + 1
                               : event->type == GO_GC_END)
        return STALLS;
    order->knows_collector = true;
    order->collector_sequence = event->arguments[0];
    return PASSES;
}

/* An event that stalls changes nothing. */
static enum verdict judge(struct go_order *order, struct thread *thread)
{
    const struct go_raw_event *event = &thread->next.raw;
    thread->next.actor = thread->goroutine;
    thread->next.subject = NULL;
    switch (event->type) {
    case GO_PROC_STATUS:
        return state_proc(order, thread, event->arguments);
    case GO_PROC_START:
        return start_proc(order, thread, event->arguments);
    case GO_PROC_STEAL:
        return steal_proc(order, event->arguments);
    case GO_PROC_STOP:
        if (!thread->proc)
            return CONTRADICTS;
        TAKE(thread->proc)->status = PROC_IDLE;
        return PASSES;
    case GO_STATUS:
    case GO_STATUS_STACK:
        return state_goroutine(order, thread);
    case GO_CREATE:
        return create(order, thread, GO_IS_RUNNABLE);
    case GO_CREATE_BLOCKED:
        return create(order, thread, GO_IS_WAITING);
    case GO_CREATE_SYSCALL:
        return create(order, thread, GO_IS_IN_SYSCALL) ?: put_on(thread, thread->next.subject);
    case GO_START:
        return takes_over(order, thread, GO_IS_RUNNABLE, GO_IS_RUNNING)
                   ? put_on(thread, thread->next.subject)
                   : STALLS;
    case GO_UNBLOCK:
        return takes_over(order, thread, GO_IS_WAITING, GO_IS_RUNNABLE) ? PASSES : STALLS;
    case GO_SWITCH:
    case GO_SWITCH_DESTROY:
        return switch_coroutine(order, thread);
    case GO_STOP:
        return take_off(thread, GO_IS_RUNNING, GO_IS_RUNNABLE);
    case GO_BLOCK:
        return take_off(thread, GO_IS_RUNNING, GO_IS_WAITING);
    case GO_DESTROY:
        return take_off(thread, GO_IS_RUNNING, GO_HAS_ENDED);
    case GO_SYSCALL_BEGIN:
    case GO_SYSCALL_END:
    case GO_SYSCALL_END_BLOCKED:
    case GO_DESTROY_SYSCALL:
        return judge_syscall(order, thread);
    case GO_GC_ACTIVE:
    case GO_GC_BEGIN:
    case GO_GC_END:
        return judge_collection(order, event);
    case GO_ASSIST_BEGIN:
    case GO_ASSIST_END:
    case GO_TASK_BEGIN:
    case GO_TASK_END:
    case GO_REGION_BEGIN:
    case GO_REGION_END:
    case GO_LOG:
        return thread->goroutine ? PASSES : CONTRADICTS;
    default:
        return PASSES;
    }
}

/* Reads the thread's next event. It stalls if there is none. */
static enum verdict load(struct thread *thread, const struct go_generation *generation)
{
    while (!cursor_left(&thread->data)) {
        if (thread->batch == thread->batches_end)
            return STALLS;
        thread->next.stamped_ns = go_ticks_ns(generation, thread->batch->ticks);
        thread->data = thread->batch++->data;
    }
    if (!go_wire_read_event(&thread->data, &thread->next.raw))
        return CONTRADICTS;
    thread->next.stamped_ns += go_ticks_ns(generation, thread->next.raw.tick_step);
    return thread->next.stamped_ns < INT64_C(1) << 60 ? PASSES : CONTRADICTS;
}

/* A thread's batches stay in the order of the file. */
static int compare_batches(const void *left, const void *right)
{
    const struct go_batch *a = left;
    const struct go_batch *b = right;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->data.at, b->data.at);
}

static struct heap_entry entry_for(struct thread *thread)
{
    return (struct heap_entry){.key = thread->next.stamped_ns, .pointer = thread};
}

static bool line_up(struct go_order *order, struct go_generation *generation, min_heap *ready)
{
    vector_sort(&generation->batches, compare_batches);
    for (size_t first = 0, end = 0; first < generation->batches.count; first = end) {
        const struct go_batch *batches = generation->batches.items;
        while (end < generation->batches.count && batches[end].thread == batches[first].thread)
            end++;
        struct thread *thread = RECORD_FOR(&order->threads, batches[first].thread, struct thread);
        thread->next.thread = batches[first].thread;
        thread->batch = batches + first;
        thread->batches_end = batches + end;
        enum verdict loaded = load(thread, generation);
        if (loaded == CONTRADICTS)
            return false;
        if (loaded == PASSES)
            min_heap_add(ready, entry_for(thread), NULL);
    }
    return true;
}

struct error *go_order_run(struct go_order *order, struct go_generation *generation,
                           go_visitor *visit, void *context)
{
    if (order->generation && generation->number != order->generation + 1)
        return error_new("a generation is missing");
    order->generation = generation->number;
    order->first_generation = order->first_generation ?: generation->number;
    AUTO_VECTOR min_heap ready = {0};
    AUTO_VECTOR min_heap stalled = {0};
    if (!line_up(order, generation, &ready))
        return error_new("an event is malformed");
    for (int64_t retries_left = FREE_RETRIES; ready.count && retries_left > 0;) {
        struct thread *thread = ready.items[0].pointer;
        enum verdict verdict = judge(order, thread);
        if (verdict == STALLS) {
            vector_push(&stalled, min_heap_take(&ready, NULL));
            continue;
        }
        if (verdict == CONTRADICTS)
            return error_new("an event contradicts those before it");
        if (!visit(context, &thread->next))
            return error_new("an event has a stack or a string that is not there");
        struct ordered_goroutine *actor = thread->next.actor;
        if (actor && actor->status == GO_HAS_ENDED) {
            map_remove(&order->goroutines, actor->id);
            free(actor);
        }
        if ((verdict = load(thread, generation)) == CONTRADICTS)
            return error_new("an event is malformed");
        if (verdict == PASSES)
            min_heap_replace_first(&ready, entry_for(thread), NULL);
        else
            min_heap_take(&ready, NULL);
        retries_left += RETRIES_PER_EVENT - (int64_t)stalled.count;
        while (stalled.count)
            min_heap_add(&ready, stalled.items[--stalled.count], NULL);
    }
    return ready.count || stalled.count ? error_new("events wait for one that is missing") : NULL;
}

static void free_records(struct map *map)
{
    map_each (entry, map)
        free(entry->pointer);
    map_deinit(map);
}

void go_order_deinit(struct go_order *order)
{
    free_records(&order->goroutines);
    free_records(&order->procs);
    free_records(&order->threads);
}
