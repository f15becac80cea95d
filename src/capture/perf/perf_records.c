#include "capture/perf/perf_records.h"

#include "base/clock.h"
#include "capture/collect/accounting.h"
#include "capture/collect/mappings.h"
#include "capture/perf/perf_events.h"
#include "capture/perf/perf_sample.h"

struct delivery {
    struct perf_converter *converter;
    struct collector *collector;
    uint32_t processor;
    struct perf_event_header header;
    int64_t time_ns;
    struct cursor body;
};

/* The CPU's stream is 0. */
static uint64_t key_of(uint32_t tid, size_t stream, uint32_t processor)
{
    return map_key_pair(tid, (uint32_t)stream << 24 | processor);
}

static bool is_repeat(struct delivery *delivery, uint32_t tid, size_t stream, uint64_t event)
{
    if (!delivery->converter->may_repeat)
        return false;
    struct map_entry *first =
        map_insert(&delivery->converter->first_events, key_of(tid, stream, delivery->processor));
    if (!first->number)
        first->number = event;
    return first->number != event;
}

/* The rings are drained apart from these, so they may tell of another image than the sample's. */
static bool knows_hooks(const struct delivery *delivery, const struct process *process)
{
    const struct injected_process *injection =
        collector_find_injection(delivery->collector, process->pid, NULL);
    if (injection && injection->time_ns >= GREATER(process->exec_ns, process->image_ns))
        return injection->time_ns <= delivery->time_ns;
    return process->image
               ? process->image_ns >= process->exec_ns && process->image_ns <= delivery->time_ns
               : !process->exec_ns;
}

static void on_sample(struct delivery *delivery)
{
    struct perf_sample taken;
    struct perf_layout layout = perf_recorders_layout();
    perf_sample_read(&layout, delivery->body, &taken);
    pid_t pid = taken.pid, tid = taken.tid;
    uint64_t event = taken.event;
    struct perf_converter *converter = delivery->converter;
    const struct map_entry *counted =
        converter->streams.count ? map_find(converter->counted_by_id, event) : NULL;
    /* A thread on its way out has no ids any more. */
    if (pid <= 0 || tid <= 0 ||
        is_repeat(delivery, (uint32_t)tid, counted ? counted->number + 1 : 0, event))
        return;
    struct process *process = collector_process(delivery->collector, pid);
    if (!overflow_knows_code(&converter->overflow, delivery->collector, process,
                             delivery->time_ns)) {
        accounting_allow_lost(delivery->collector, !counted);
        return;
    }
    taken.snapshot.hooks = knows_hooks(delivery, process) ? &process->hooks : NULL;
    CLEANUP(python_reading_deinit) struct python_reading python = {0};
    bool has_python =
        process->kernel_view.python &&
        sample_watch_take(&converter->watch, delivery->processor, delivery->time_ns, &python);
    struct taken_sample sample = {
        .process = process,
        .tid = tid,
        .time_ns = delivery->time_ns,
        .weight = 1,
        .in_kernel =
            (delivery->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
        .space = &process->kernel_view,
        .may_be_completed = !counted,
        .kernel_chain = taken.kernel_chain,
        .kernel_depth = taken.kernel_depth,
        .snapshot = taken.has_snapshot ? &taken.snapshot : NULL,
        .python = has_python ? &python : NULL,
    };
    if (counted)
        collector_add_sample(delivery->collector, converter->streams.items[counted->number],
                             &sample);
    else
        accounting_add_sample(delivery->collector, &sample);
}

struct proc_mapping perf_mapping_read(struct perf_event_header header, struct cursor body,
                                      pid_t *pid)
{
    *pid = (pid_t)cursor_u32(&body);
    cursor_u32(&body); /* the thread */
    struct proc_mapping mapping = {.start = cursor_u64(&body)};
    mapping.end = mapping.start + cursor_u64(&body);
    mapping.offset = cursor_u64(&body);
    if (header.type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_take(&body, 24);
        if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size = (uint8_t)cursor_u32(&identity);
            build_id_format(mapping.file.build_id, identity.at,
                            LESSER(size, cursor_left(&identity)));
        } else {
            cursor_u64(&identity); /* the device */
            mapping.file.inode = cursor_u64(&identity);
        }
        cursor_u64(&body); /* the protection and flags */
    }
    mapping.file.path = cursor_string(&body);
    return mapping;
}

static void on_mapping(struct delivery *delivery)
{
    pid_t pid;
    struct proc_mapping mapping = perf_mapping_read(delivery->header, delivery->body, &pid);
    struct process *process = collector_process(delivery->collector, pid);
    mapping.file.mapped_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - delivery->time_ns);
    collector_map(delivery->collector, pid, &process->kernel_view, &mapping);
    runtimes_note_space(delivery->collector->runtimes, pid, &process->kernel_view);
}

static void on_name(struct delivery *delivery)
{
    struct cursor *body = &delivery->body;
    struct process *process = collector_process(delivery->collector, (pid_t)cursor_u32(body));
    pid_t tid = (pid_t)cursor_u32(body);
    if (delivery->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        collector_note_exec(delivery->collector, process, delivery->time_ns);
        if (delivery->time_ns > delivery->converter->overflow.deaf_until_ns)
            process->code_known_ns = delivery->time_ns;
    }
    process_name_thread(process, tid, text_of(cursor_string(body)));
}

static void on_task(struct delivery *delivery)
{
    struct cursor *body = &delivery->body;
    struct collector *collector = delivery->collector;
    pid_t pid = (pid_t)cursor_u32(body);
    pid_t parent_pid = (pid_t)cursor_u32(body);
    pid_t tid = (pid_t)cursor_u32(body);
    pid_t parent_tid = (pid_t)cursor_u32(body);
    if (delivery->header.type == PERF_RECORD_EXIT) {
        struct process *process = process_table_find(&collector->processes, pid);
        if (process)
            process->last_exit_ns = delivery->time_ns;
        if (process && tid != pid)
            process_forget_thread(process, tid);
        late_stacks_forget_thread(&collector->late_stacks, tid);
        for (uint32_t processor = 0; processor < delivery->converter->processors_seen; processor++)
            for (size_t stream = 0; stream <= delivery->converter->streams.count; stream++)
                map_remove(&delivery->converter->first_events,
                           key_of((uint32_t)tid, stream, processor));
        return;
    }
    struct process *parent = collector_process(collector, parent_pid);
    struct process *process = collector_process(collector, pid);
    if (process != parent) {
        address_space_copy(&process->kernel_view, &parent->kernel_view);
        process->code_known_ns =
            parent->code_known_ns < delivery->time_ns ? parent->code_known_ns : 0;
        runtimes_forget(collector->runtimes, pid);
        runtimes_note_space(collector->runtimes, pid, &process->kernel_view);
        process->parent = parent_pid;
        process->birth_ns = delivery->time_ns;
    }
    process_name_thread(process, tid, text_of(process_thread_name(parent, parent_tid)));
}

static void on_loss(struct delivery *delivery)
{
    cursor_u64(&delivery->body); /* the event */
    /* It counts records of every kind, of which CPU samples may be only a few. */
    accounting_allow_lost(delivery->collector, (int64_t)cursor_u64(&delivery->body));
}

void perf_convert_record(struct perf_converter *converter, struct collector *collector,
                         struct cursor record, const struct perf_ring *ring)
{
    uint32_t processor = (uint32_t)ring->processor;
    struct delivery delivery = {
        .converter = converter, .collector = collector, .processor = processor, .body = record};
    cursor_copy(&delivery.body, &delivery.header, sizeof delivery.header);
    struct cursor time = cursor_from(record, perf_record_time_offset(delivery.header));
    delivery.time_ns = (int64_t)cursor_u64(&time);
    converter->processors_seen = GREATER(converter->processors_seen, processor + 1);
    static void (*const handlers[])(struct delivery *) = {
        [PERF_RECORD_SAMPLE] = on_sample, [PERF_RECORD_MMAP2] = on_mapping,
        [PERF_RECORD_COMM] = on_name,     [PERF_RECORD_FORK] = on_task,
        [PERF_RECORD_EXIT] = on_task,     [PERF_RECORD_LOST] = on_loss,
    };
    if (delivery.header.type < COUNT_OF(handlers) && handlers[delivery.header.type])
        handlers[delivery.header.type](&delivery);
    overflow_look(&converter->overflow, collector, ring, delivery.header.size, delivery.time_ns);
}

void perf_convert_task_record(struct collector *collector, struct perf_event_header header,
                              struct cursor body, int64_t time_ns)
{
    struct delivery delivery = {.converter = &(struct perf_converter){0},
                                .collector = collector,
                                .header = header,
                                .time_ns = time_ns,
                                .body = body};
    (header.type == PERF_RECORD_COMM ? on_name : on_task)(&delivery);
}

void perf_converter_deinit(struct perf_converter *converter)
{
    sample_watch_deinit(&converter->watch);
    overflow_watch_deinit(&converter->overflow);
    map_deinit(&converter->first_events);
    vector_free(&converter->streams);
}
