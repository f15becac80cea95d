#include "capture/session/preload_source.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "capture/collect/accounting.h"
#include "capture/session/heap_events.h"
#include "capture/session/heap_notices.h"
#include "capture/session/mapped_ranges.h"
#include "capture/session/old_libdwell.h"
#include "capture/session/python_samples.h"
#include "processor/processor.h"

static void release_at_exec(struct collector *collector, struct process *process, int64_t time_ns)
{
    heap_release_all(collector, process, time_ns, HEAP_FREED);
    mapped_ranges_state_all(collector, process, time_ns, HEAP_UNMAPPED);
    address_space_deinit(&process->listed_view);
    process->listed_ns = 0;
}

/* A process that starts after another has been collected must not seem to overlap with it. */
static void release_heaps_of_ended(struct preload_source *source, int64_t time_ns)
{
    struct collector *collector = source->collector;
    vector_each (entry, &collector->processes.in_order) {
        struct process *process = *entry;
        if (!process->heap_blocks.count && !process->mapped.count &&
            !process->resident[RESIDENT_FILES])
            continue;
        bool has_ended = process->is_gone || (kill(process->pid, 0) != 0 && errno == ESRCH);
        /* After the injected library, the next program may have nothing to say that it began. */
        bool has_left_hooks =
            process->heap_image & IMAGE_IS_INJECTED && process->exec_ns > process->heap_image_ns;
        if ((!has_ended && !has_left_hooks) ||
            ring_reader_has_unread(&source->reader, process->pid))
            continue;
        if (has_left_hooks)
            release_at_exec(collector, process, process->exec_ns);
        process->heap_image *= !has_left_hooks;
        if (!has_ended)
            continue;
        heap_release_all(collector, process, time_ns, HEAP_LEFT_AT_EXIT);
        mapped_ranges_state_all(collector, process, time_ns, HEAP_MAPPED_AT_EXIT);
        heap_state_end(collector, process, time_ns);
    }
}

static void on_heap_image(struct preload_source *source, struct process *process,
                          const struct ring_record *record)
{
    if (record->image == process->heap_image)
        return;
    release_at_exec(source->collector, process, record->header.time_ns);
    process->heap_image = record->image;
    process->heap_image_ns = record->header.time_ns;
    release_heaps_of_ended(source, record->header.time_ns);
}

static void copy_map(struct map *copy, const struct map *map)
{
    map_each (entry, map)
        map_insert(copy, entry->key)->number = entry->number;
}

static void inherit_hooks(struct preload_source *source, struct process *process,
                          struct cursor bytes)
{
    struct wire_image wire;
    cursor_copy(&bytes, &wire, sizeof wire);
    const struct process *parent =
        process_table_find(&source->collector->processes, (pid_t)(wire.parent >> 32));
    if (bytes.failed || !parent || parent == process || parent->image != (uint32_t)wire.parent)
        return;
    copy_map(&process->hooks.return_addresses, &parent->hooks.return_addresses);
    copy_map(&process->hooks.thunks, &parent->hooks.thunks);
}

static void on_hook_place(struct process *process, struct cursor *bytes)
{
    struct wire_hook_place wire;
    cursor_copy(bytes, &wire, sizeof wire);
    struct map *places =
        wire.header.kind == WIRE_THUNKS ? &process->hooks.thunks : &process->hooks.return_addresses;
    if (!bytes->failed && places->count < RETURN_STUBS)
        map_insert(places, wire.key)->number = wire.address;
}

static void on_image(struct preload_source *source, struct process *process,
                     const struct ring_record *record)
{
    address_space_deinit(&process->loader_view);
    if (record->image == process->image)
        return;
    process_forget_hooks(process);
    if (record->header.kind == WIRE_IMAGE)
        inherit_hooks(source, process, record->bytes);
    process->image = record->image;
    process->image_ns = record->header.time_ns;
    on_heap_image(source, process, record);
}

/* False if the stack cannot be unwound. */
static bool read_snapshot(const struct process *process, const struct wire_stack *stack,
                          struct cursor *bytes, struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){
        .registers.known = ALL_REGISTERS,
        .stack_address = stack->address,
        .stack = cursor_take(bytes, stack->size).at,
        .stack_size = stack->size,
        .hooks = &process->hooks,
        .pid = process->pid,
    };
    memcpy(snapshot->registers.values, stack->registers, sizeof stack->registers);
    return !bytes->failed && !(stack->flags & STACK_MODULES_STALE);
}

static void on_cpu_sample(struct preload_source *source, struct process *process,
                          const struct ring_record *record, struct cursor *bytes)
{
    struct wire_cpu_sample wire;
    struct snapshot snapshot;
    cursor_copy(bytes, &wire, sizeof wire);
    bool usable = read_snapshot(process, &wire.stack, bytes, &snapshot);
    if (wire.periods > INT32_MAX)
        cursor_fail(bytes);
    if (bytes->failed)
        return;
    int64_t periods = accounting_claim_since_last_sample(source->collector, process, record->tid,
                                                         (int64_t)wire.periods);
    if (!periods)
        return;
    CLEANUP(python_reading_deinit) struct python_reading python = {0};
    struct taken_sample sample = {
        .python = python_read_sample(source->collector, source->reader.session, process,
                                     &wire.stack, *bytes, &python),
        .process = process,
        .tid = record->tid,
        .time_ns = record->header.time_ns,
        .weight = (uint64_t)periods,
        .in_kernel = wire.stack.flags & STACK_LEFT_SYSTEM_CALL,
        .space = &process->loader_view,
        .snapshot = usable ? &snapshot : NULL,
        .event_position = wire.stack.event_position,
    };
    accounting_add_sample(source->collector, &sample);
}

static void mark_as_at_call(struct snapshot *snapshot)
{
    snapshot->is_at_call = true;
    snapshot->registers.known =
        host_processor->preserved_registers | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_PC);
}

static void on_callers(struct preload_source *source, struct process *process,
                       const struct ring_record *record, struct cursor *bytes)
{
    struct wire_callers wire;
    struct snapshot snapshot;
    cursor_copy(bytes, &wire, sizeof wire);
    bool usable = read_snapshot(process, &wire.stack, bytes, &snapshot);
    mark_as_at_call(&snapshot);
    if (source->calls && !bytes->failed)
        call_source_add_callers(source->calls, record, process, usable ? &snapshot : NULL);
}

static void on_allocation(struct preload_source *source, struct process *process,
                          const struct ring_record *record, struct cursor *bytes)
{
    struct wire_allocation wire;
    struct snapshot snapshot;
    cursor_copy(bytes, &wire, sizeof wire);
    bool usable = read_snapshot(process, &wire.stack, bytes, &snapshot);
    if (wire.size > INT64_MAX)
        cursor_fail(bytes);
    if (bytes->failed)
        return;
    mark_as_at_call(&snapshot);
    CLEANUP(python_reading_deinit) struct python_reading python = {0};
    struct heap_allocation allocation = {
        .python = python_read_sample(source->collector, source->reader.session, process,
                                     &wire.stack, *bytes, &python),
        .process = process,
        .tid = record->tid,
        .time_ns = record->header.time_ns,
        .id = record->header.order,
        .size = wire.size,
        .is_from_pool = wire.is_from_pool,
        .snapshot = usable ? &snapshot : NULL,
        .event_position = wire.stack.event_position,
    };
    heap_add_allocation(source->collector, &allocation);
}

static void on_mapping(struct preload_source *source, struct process *process,
                       const struct ring_record *record, struct cursor *bytes)
{
    struct wire_mapping wire;
    struct snapshot snapshot;
    cursor_copy(bytes, &wire, sizeof wire);
    bool usable = read_snapshot(process, &wire.stack, bytes, &snapshot);
    if (bytes->failed)
        return;
    mark_as_at_call(&snapshot);
    CLEANUP(python_reading_deinit) struct python_reading python = {0};
    struct heap_allocation allocation = {
        .python = python_read_sample(source->collector, source->reader.session, process,
                                     &wire.stack, *bytes, &python),
        .process = process,
        .tid = record->tid,
        .time_ns = record->header.time_ns,
        .size = wire.size,
        .snapshot = usable ? &snapshot : NULL};
    mapped_ranges_add(source->collector, &allocation, record->header.kind, wire.start,
                      wire.is_reservation);
}

static void on_range(struct preload_source *source, struct process *process,
                     const struct ring_record *record, struct cursor *bytes)
{
    struct wire_range wire;
    cursor_copy(bytes, &wire, sizeof wire);
    wire.header = record->header;
    if (!bytes->failed)
        mapped_ranges_change(source->collector, process, record->tid, &wire);
}

static void on_free(struct preload_source *source, struct process *process, struct cursor *bytes)
{
    struct wire_free wire;
    cursor_copy(bytes, &wire, sizeof wire);
    if (!bytes->failed)
        heap_add_free(source->collector, process, wire.header.time_ns, wire.block);
}

static void deliver(void *context, const struct ring_record *record)
{
    struct preload_source *source = context;
    struct cursor bytes = record->bytes;
    if (record->pid <= 0 || record->header.time_ns < 0) {
        source->reader.damaged_rings++;
        return;
    }
    struct process *process = collector_process(source->collector, record->pid);
    /* These say nothing of an exec: a Go program may have both libraries at once. */
    if (record->header.kind == WIRE_CALLERS || record->header.kind == WIRE_RETURN_STUB) {
        if (record->header.kind == WIRE_CALLERS)
            on_callers(source, process, record, &bytes);
        else
            on_hook_place(process, &bytes);
        source->reader.damaged_rings += bytes.failed;
        return;
    }
    /* A new image whose list of modules was lost must not get the old one's names. */
    if (record->image & IMAGE_IS_INJECTED)
        on_heap_image(source, process, record);
    else if (record->header.kind == WIRE_IMAGE || record->image != process->image)
        on_image(source, process, record);
    switch (record->header.kind) {
    case WIRE_IMAGE:
        break;
    case WIRE_MODULE_LOAD:
    case WIRE_MODULE_UNLOAD:
    case WIRE_HOOK_REQUEST:
        preload_source_add_module(source, process, record, &bytes);
        python_announce(source->reader.session, process);
        break;
    case WIRE_THUNKS:
        on_hook_place(process, &bytes);
        break;
    case WIRE_CPU_SAMPLE:
        on_cpu_sample(source, process, record, &bytes);
        break;
    case WIRE_ALLOCATION:
        on_allocation(source, process, record, &bytes);
        break;
    case WIRE_FREE:
        on_free(source, process, &bytes);
        break;
    case WIRE_MAP:
    case WIRE_MOVE_IN:
        on_mapping(source, process, record, &bytes);
        break;
    case WIRE_UNMAP ... WIRE_COMMIT:
        on_range(source, process, record, &bytes);
        break;
    case WIRE_HOOKS_READY:
        if (source->calls)
            call_source_ready(source->calls, record);
        break;
    default:
        cursor_fail(&bytes);
    }
    source->reader.damaged_rings += bytes.failed;
}

static void report_troubles(struct preload_source *source)
{
    static const struct {
        enum session_trouble trouble;
        const char *notice;
    } notices[] = {
        {TROUBLE_LOADER_UNWATCHED, "a process did not let dwell watch its dynamic loader, so code "
                                   "that it loaded with dlopen shows as " FRAME_UNKNOWN},
        {TROUBLE_MODULES_LOST, "a process could not report all the libraries that it loaded, so "
                               "some code shows as " FRAME_UNKNOWN},
        {TROUBLE_NO_TIMER, "some threads got no CPU timer (see `ulimit -i`), so their time shows "
                           "as " FRAME_UNSAMPLED},
        {TROUBLE_NO_RING, "some threads got no ring to write to: there were too many at once, or "
                          "`ulimit -v` or `-f` leaves no room"},
        {TROUBLE_NO_HEAP, "the kernel did not let a process set up heap sampling"},
        {TROUBLE_THREAD_UNORDERED,
         "the creation or join of some threads was not seen, as in a static program, so only flows "
         "order their events against others'; --order=total orders all"},
        {TROUBLE_NOT_HOOKED,
         "a process could not hook some of its modules, so their calls are missing"},
        {TROUBLE_CALLS_STOPPED,
         "some threads' calls were not followed: there was no memory for it, or "
         "their process was forked by a bare system call"},
        {TROUBLE_NO_RETURN_STUB,
         "calls were made from too many places, and some are counted as lost"},
        {TROUBLE_STACK_SWITCHED,
         "the program switches stacks in a way that dwell does not see, so some "
         "calls that later returned show as unwound"},
        {TROUBLE_NO_LANE,
         "more than 8,192 threads, or goroutines inside a root, were there at once, and "
         "the calls of the rest are missing"},
        {TROUBLE_NO_METRIC_PAGE,
         "some processes had no room to share their counters, gauges and pauses, so those are "
         "missing (see `ulimit -v` and `-f`)"},
        {TROUBLE_SANDBOXED,
         "a process has a seccomp filter that forbids the system calls of dwell's library, so its "
         "spans, calls, heap samples and timer samples stop there; perf events still sample it"},
        {TROUBLE_SHADOW_STACK,
         "a process runs with the processor's shadow stack on, which hooks would break, so its "
         "calls are missing; " SHADOW_STACK_ADVICE},
        {TROUBLE_ALLOCATOR_UNSEEN,
         "a process did not let dwell redirect an allocator's symbols, so what plugins allocate "
         "and free through RTLD_DEEPBIND or dlmopen is missing"},
        {TROUBLE_NO_PROCESS_ID,
         "a process that was forked in another PID namespace could not learn its id from dwell, "
         "so its spans, calls, heap samples and timer samples are missing"},
        {TROUBLE_OTHER_CLOCK,
         "a process runs in a time namespace that shifts its clock, so its spans, calls, heap "
         "samples and timer samples are missing; run dwell inside that namespace"},
        {TROUBLE_NO_HEAP_TALLY, "more than 4,096 threads allocated at once, and the metrics leave "
                                "out the allocations of the rest"},
    };
    struct collector *collector = source->collector;
    struct session *session = source->reader.session;
    uint32_t troubles = atomic_exchange(&session->troubles, 0);
    if (source->reader.events.has_total_order)
        troubles &= ~(uint32_t)TROUBLE_THREAD_UNORDERED;
    for (size_t i = 0; i < COUNT_OF(notices); i++)
        if (troubles & notices[i].trouble)
            collector_notice(collector, notices[i].notice);
    collector->has_named_refusal |= (troubles & TROUBLE_SHADOW_STACK) != 0;
    if (source->reader.damaged_rings)
        collector_notice(collector, DAMAGE_NOTICE);
    source->reader.damaged_rings = 0;
    collector->totals.heap_events_lost += atomic_exchange(&session->lost_heap_events, 0);
    accounting_add_lost(collector, (int64_t)atomic_exchange(&session->lost_periods, 0));
}

bool preload_source_drain(struct preload_source *source)
{
    if (!source->reader.session)
        return false;
    if (source->calls)
        worker_poll(&source->calls->worker);
    ring_reader_answer_pid_questions(&source->reader);
    bool busy = ring_reader_drain(&source->reader, deliver, source);
    release_heaps_of_ended(source, monotonic_ns());
    report_troubles(source);
    unfollowed_poll(&source->unfollowed);
    return busy || (source->calls && !worker_is_idle(&source->calls->worker));
}

void preload_source_begin_piece(struct preload_source *source)
{
    struct collector *collector = source->collector;
    int64_t time_ns = collector->start_ns + collector->batch->chunk.info.begin_ns;
    heap_restate(collector);
    vector_each (process, &collector->processes.in_order) {
        mapped_ranges_state_all(collector, *process, time_ns, HEAP_STILL_MAPPED);
        heap_state_resident(collector, *process, time_ns);
    }
}

static bool is_over(void *context, pid_t pid, pid_t tid, uint32_t image)
{
    const struct preload_source *source = context;
    const struct process *process = process_table_find(&source->collector->processes, pid);
    return (process && process->image > image) || thread_has_ended(pid, tid);
}

void preload_source_sweep(struct preload_source *source, bool is_last)
{
    ring_reader_sweep(&source->reader, is_over, source);
    refusals_drain(&source->refusals);
    vector_each (process, &source->collector->processes.in_order) {
        if (!(*process)->has_exited && !is_last)
            continue;
        heap_check_process(&source->refusals, *process);
        unfollowed_check(&source->unfollowed, *process);
    }
}

static void check_module(void *context, struct module *module, bool is_program)
{
    struct preload_source *source = context;
    if (is_program)
        heap_check_program(&source->refusals, module);
    old_libdwell_check_module(source->collector, module);
}

void preload_source_init(struct preload_source *source, struct collector *collector)
{
    *source = (struct preload_source){.collector = collector,
                                      .refusals.collector = collector,
                                      .unfollowed.refusals = &source->refusals};
    collector->module_listener =
        (struct module_listener){.on_mapped = check_module, .context = source};
}

void preload_source_deinit(struct preload_source *source)
{
    if (source->collector)
        worker_finish(&source->collector->checks);
    ring_reader_deinit(&source->reader);
    refusals_deinit(&source->refusals);
    unfollowed_deinit(&source->unfollowed);
}
