#include "capture/perf/perf_events.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/debug_log.h"
#include "base/map.h"
#include "capture/processes/proc_files.h"
#include "processor/processor.h"

enum {
    LARGEST_RING = 4 << 20,
    SMALLEST_RING = 128 << 10,
    LARGEST_SWITCH_RING = 256 << 10,
    SMALLEST_SWITCH_RING = 16 << 10,
    ALL_RINGS = 256 << 20,
    /* A sample takes this much of a ring however small its stack is. Its size has 16 bits. */
    LARGE_STACK_COPY = (64 << 10) - 8, /* less the other fields, which the kernel deducts */
    SMALL_STACK_COPY = 32 << 10,
    MAX_ATTACH_ROUNDS = 16,
};

/* An event that follows new threads and children, and whose records say whose they are, and when.
 */
static struct perf_event_attr following_attributes(uint64_t software_event)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = software_event,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
        .inherit = 1,
        .exclude_hv = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
    };
}

struct perf_event_attr perf_cpu_attributes(int64_t period_ns)
{
    struct perf_event_attr attributes = following_attributes(PERF_COUNT_SW_CPU_CLOCK);
    attributes.sample_period = (uint64_t)period_ns;
    attributes.sample_type |=
        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = host_processor->perf_registers.mask;
    attributes.exclude_callchain_kernel = 1;
    attributes.mmap = 1;
    attributes.mmap2 = 1;
    attributes.build_id = 1;
    return attributes;
}

struct perf_event_attr perf_switch_attributes(void)
{
    struct perf_event_attr attributes = following_attributes(PERF_COUNT_SW_DUMMY);
    attributes.exclude_kernel = 1;
    attributes.context_switch = 1;
    return attributes;
}

static bool copies_stacks(const struct perf_events *events)
{
    return events->attributes.sample_type & PERF_SAMPLE_STACK_USER;
}

/* Asks for less, step by step, of what old kernels lack and what needs privilege. */
static int open_event(struct perf_events *events, pid_t tid, int processor)
{
    struct perf_event_attr *attributes = &events->attributes;
    for (;;) {
        int descriptor =
            (int)syscall(SYS_perf_event_open, attributes, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
        bool is_first = !events->descriptors.count;
        if (descriptor >= 0)
            vector_push(&events->descriptors, descriptor);
        if (descriptor >= 0 || !is_first)
            return descriptor;
        if (errno == EINVAL && attributes->build_id)
            attributes->build_id = 0;
        else if ((errno == EACCES || errno == EPERM) && !attributes->exclude_kernel)
            attributes->exclude_kernel = 1;
        else
            return -1;
    }
}

static struct error *explain_refusal(pid_t pid)
{
    int cause = errno;
    int64_t level = 0;
    if (cause == EMFILE)
        return error_new("perf events need a descriptor for each thread on each processor; raise "
                         "the limit on open files (ulimit -n)");
    if (cause != EACCES && cause != EPERM && cause != ENOSYS)
        return error_from_errno("perf events do not work here");
    if (proc_read_setting("/proc/sys/kernel/perf_event_paranoid", &level) && level > 2)
        return error_new("perf events are denied, as kernel.perf_event_paranoid is %" PRId64
                         " (`sudo sysctl kernel.perf_event_paranoid=2` allows them)",
                         level);
    if (cause == EACCES && kill(pid, 0) != 0)
        return error_new(
            "process %d belongs to another user (run dwell as that user, or with sudo)", pid);
    return error_new("perf events are denied by a seccomp filter or a security policy (allow "
                     "perf_event_open; in Docker, `--cap-add PERFMON` does)");
}

/* Leaves errno set on failure. `out_of_room` tells that a smaller ring might do. */
static bool open_rings_of_size(struct perf_events *events, pid_t tid, uint64_t size,
                               bool *out_of_room)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (copies_stacks(events))
        events->attributes.sample_stack_user =
            size >= (1 << 20) ? LARGE_STACK_COPY : SMALL_STACK_COPY;
    events->attributes.wakeup_watermark = (uint32_t)(size / 4);
    for (int processor = 0; processor < sysconf(_SC_NPROCESSORS_CONF); processor++) {
        int descriptor = open_event(events, tid, processor);
        if (descriptor < 0 && errno == ENODEV)
            continue; /* it is offline */
        if (descriptor < 0)
            return false;
        uint8_t *memory =
            mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        *out_of_room = memory == MAP_FAILED;
        if (*out_of_room)
            return false;
        vector_push(&events->rings, {.descriptor = descriptor,
                                     .processor = processor,
                                     .control = (void *)memory,
                                     .bytes = memory + page,
                                     .size = size});
    }
    return events->rings.count > 0;
}

/* The rings count as locked memory, of which a user gets little. */
static struct error *open_rings(struct perf_events *events, pid_t pid, pid_t tid)
{
    uint64_t size = copies_stacks(events) ? LARGEST_RING : LARGEST_SWITCH_RING;
    uint64_t smallest = copies_stacks(events) ? SMALLEST_RING : SMALLEST_SWITCH_RING;
    while (size * (uint64_t)sysconf(_SC_NPROCESSORS_CONF) > ALL_RINGS && size > smallest)
        size /= 2;
    for (; size >= smallest; size /= 2) {
        bool out_of_room = false;
        bool is_open = open_rings_of_size(events, tid, size, &out_of_room);
        DEBUG_LOG(DEBUG_RINGS, "perf rings of %" PRIu64 " KiB, with stack copies of %u KiB: %s",
                  size >> 10, events->attributes.sample_stack_user >> 10,
                  is_open ? "opened" : strerror(errno));
        if (is_open)
            return NULL;
        if (!out_of_room)
            return explain_refusal(pid);
        perf_events_deinit(events);
    }
    return error_new("perf events need more locked memory (raise `ulimit -l`, or "
                     "kernel.perf_event_mlock_kb)");
}

struct error *perf_events_open_for_exec(struct perf_events *events, pid_t pid,
                                        struct perf_event_attr attributes)
{
    *events = (struct perf_events){.attributes = attributes};
    events->attributes.disabled = 1;
    events->attributes.enable_on_exec = 1;
    return open_rings(events, pid, pid);
}

static struct error *add_thread(struct perf_events *events, pid_t pid, pid_t tid)
{
    vector_each (ring, &events->rings) {
        int descriptor = open_event(events, tid, ring->processor);
        if (descriptor < 0)
            return errno == ESRCH ? NULL : explain_refusal(pid);
        if (ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
            return error_from_errno("cannot share a ring between perf events");
    }
    return NULL;
}

struct error *perf_events_open_for_threads(struct perf_events *events, pid_t pid,
                                           const u32_vector *tids,
                                           struct perf_event_attr attributes)
{
    /* The rings belong to idle events of our own, so they outlive any one of the threads. */
    *events = (struct perf_events){.attributes = attributes};
    events->attributes.disabled = 1;
    TRY(open_rings(events, pid, 0));
    events->own_descriptors = events->descriptors.count;
    events->attributes.disabled = 0;
    vector_each (tid, tids)
        TRY(add_thread(events, pid, (pid_t)*tid));
    return NULL;
}

struct error *perf_events_open_for_running(struct perf_events *events, pid_t pid,
                                           struct perf_event_attr attributes)
{
    TRY(perf_events_open_for_threads(events, pid, &(u32_vector){0}, attributes));
    CLEANUP(map_deinit) struct map seen = {0};
    size_t seen_before = SIZE_MAX;
    for (int round = 0; round < MAX_ATTACH_ROUNDS && seen.count != seen_before; round++) {
        seen_before = seen.count;
        AUTO_VECTOR u32_vector tids = {0};
        proc_list_threads(pid, &tids);
        vector_each (tid, &tids)
            if (!map_insert(&seen, *tid)->number++)
                TRY(add_thread(events, pid, (pid_t)*tid));
    }
    return NULL;
}

void perf_events_enable(const struct perf_events *events, bool is_on)
{
    for (size_t i = events->own_descriptors; i < events->descriptors.count; i++)
        ioctl(events->descriptors.items[i], is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
              0);
}

void perf_events_deinit(struct perf_events *events)
{
    vector_each (ring, &events->rings)
        munmap(ring->control, (size_t)(ring->bytes + ring->size - (uint8_t *)ring->control));
    vector_each (descriptor, &events->descriptors)
        close(*descriptor);
    vector_free(&events->rings);
    vector_free(&events->descriptors);
}
