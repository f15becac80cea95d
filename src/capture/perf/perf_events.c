#include "capture/perf/perf_events.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/debug_log.h"
#include "base/file.h"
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
    SPARE_DESCRIPTOR_SHARE = 4,
    LONGEST_PROCESSOR_LIST = 1 << 20,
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
    struct perf_event_attr attributes =
        following_attributes(period_ns ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY);
    attributes.sample_period = (uint64_t)period_ns;
    attributes.sample_type |=
        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = host_processor->perf_registers.mask;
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

struct perf_event_attr perf_task_attributes(void)
{
    struct perf_event_attr attributes = following_attributes(PERF_COUNT_SW_DUMMY);
    attributes.exclude_kernel = 1;
    return attributes;
}

static bool is_for_tasks(const struct perf_events *events)
{
    return !events->attributes.mmap && !events->attributes.context_switch;
}

static bool copies_stacks(const struct perf_events *events)
{
    return events->attributes.sample_type & PERF_SAMPLE_STACK_USER;
}

static void add_descriptor(struct perf_events *events, int descriptor, int processor)
{
    vector_push(&events->descriptors, descriptor);
    map_insert(&events->wakers, (uint32_t)descriptor)->number =
        map_key_pair(0, (uint32_t)processor);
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
            add_descriptor(events, descriptor, processor);
        if (descriptor >= 0 || !is_first)
            return descriptor;
        if (errno == EINVAL && attributes->build_id)
            attributes->build_id = 0;
        else if ((errno == EACCES || errno == EPERM) && !attributes->exclude_kernel)
            attributes->exclude_kernel = attributes->exclude_callchain_kernel = 1;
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

/*
 * The file has ranges, as in "0-3,8". A virtual machine may have room for a hundred more, on which
 * the kernel would open a thread's events too.
 */
static void list_online_processors(u32_vector *processors)
{
    AUTO_BUFFER struct buffer list = {0};
    if (!read_file("/sys/devices/system/cpu/online", LONGEST_PROCESSOR_LIST, &list))
        buffer_printf(&list, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    for (char *at = buffer_string(&list); *at >= '0' && *at <= '9'; at += *at == ',') {
        uint32_t first = (uint32_t)strtoul(at, &at, 10);
        uint32_t last = *at == '-' ? (uint32_t)strtoul(at + 1, &at, 10) : first;
        while (first <= last)
            vector_push(processors, first++);
    }
}

/* Leaves errno set on failure. `out_of_room` tells that a smaller ring might do. */
static bool open_rings_of_size(struct perf_events *events, pid_t tid, const u32_vector *processors,
                               uint64_t size, bool *out_of_room)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (copies_stacks(events))
        events->attributes.sample_stack_user =
            size >= (1 << 20) ? LARGE_STACK_COPY : SMALL_STACK_COPY;
    events->attributes.wakeup_watermark = is_for_tasks(events) ? 1 : (uint32_t)(size / 4);
    vector_each (processor, processors) {
        int descriptor = open_event(events, tid, (int)*processor);
        if (descriptor < 0 && errno == ENODEV)
            continue; /* it has gone offline */
        if (descriptor < 0)
            return false;
        uint8_t *memory =
            mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        *out_of_room = memory == MAP_FAILED;
        if (*out_of_room)
            return false;
        vector_push(&events->rings, {.descriptor = descriptor,
                                     .processor = (int)*processor,
                                     .control = (void *)memory,
                                     .bytes = memory + page,
                                     .size = size});
    }
    return events->rings.count > 0;
}

/* The rings count as locked memory, of which a user gets little. */
static struct error *open_rings(struct perf_events *events, pid_t pid)
{
    AUTO_VECTOR u32_vector processors = {0};
    list_online_processors(&processors);
    uint64_t size = copies_stacks(events)  ? LARGEST_RING
                    : is_for_tasks(events) ? SMALLEST_SWITCH_RING
                                           : LARGEST_SWITCH_RING;
    uint64_t smallest = copies_stacks(events) ? SMALLEST_RING : SMALLEST_SWITCH_RING;
    while (size * processors.count > ALL_RINGS && size > smallest)
        size /= 2;
    for (; size >= smallest; size /= 2) {
        bool out_of_room = false;
        bool is_open = open_rings_of_size(events, pid, &processors, size, &out_of_room);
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

static struct error *explain_lack(const struct counted_event *event)
{
    return errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV
               ? error_new("this machine has no counter of %s, as is usual in a virtual one; "
                           "page-faults works everywhere",
                           event->name)
               : error_from_errno("cannot count %s", event->name);
}

static struct error *add_counted(struct perf_events *events, pid_t tid,
                                 const struct perf_ring *ring)
{
    for (size_t i = 0; i < events->counted_count; i++) {
        struct perf_event_attr attributes = events->attributes;
        attributes.type = events->counted[i].type;
        attributes.config = events->counted[i].config;
        attributes.sample_period = events->counted[i].period;
        attributes.mmap = attributes.mmap2 = attributes.build_id = 0;
        attributes.comm = attributes.comm_exec = attributes.task = 0;
        int descriptor = (int)syscall(SYS_perf_event_open, &attributes, tid, ring->processor, -1,
                                      PERF_FLAG_FD_CLOEXEC);
        if (descriptor < 0)
            return errno == ESRCH ? NULL : explain_lack(&events->counted[i]);
        add_descriptor(events, descriptor, ring->processor);
        uint64_t id;
        if (ioctl(descriptor, PERF_EVENT_IOC_ID, &id) != 0 ||
            ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
            return error_from_errno("cannot share a ring between perf events");
        map_insert(&events->counted_by_id, id)->number = i;
        map_insert(&events->counted_by_descriptor, (uint32_t)descriptor)->number = i;
    }
    return NULL;
}

static uint64_t read_count(int descriptor)
{
    uint64_t count = 0;
    return read(descriptor, &count, sizeof count) == sizeof count ? count : 0;
}

uint64_t perf_events_count(const struct perf_events *events, size_t counted)
{
    uint64_t count =
        counted < events->closed_counts.count ? events->closed_counts.items[counted] : 0;
    map_each (entry, &events->counted_by_descriptor)
        count += entry->number == counted ? read_count((int)entry->key) : 0;
    return count;
}

static void close_event(struct perf_events *events, int descriptor)
{
    const struct map_entry *counted =
        map_find(&events->counted_by_descriptor, (uint32_t)descriptor);
    while (counted && events->closed_counts.count <= counted->number)
        vector_push(&events->closed_counts, 0);
    if (counted)
        events->closed_counts.items[counted->number] += read_count(descriptor);
    map_remove(&events->counted_by_descriptor, (uint32_t)descriptor);
    close(descriptor);
}

static void begin_opening(struct perf_events *events, struct perf_event_attr attributes)
{
    *events = (struct perf_events){.attributes = attributes,
                                   .counted = events->counted,
                                   .counted_count = events->counted_count};
    events->attributes.disabled = 1;
}

struct error *perf_events_open_for_exec(struct perf_events *events, pid_t pid,
                                        struct perf_event_attr attributes)
{
    begin_opening(events, attributes);
    events->attributes.enable_on_exec = 1;
    TRY(open_rings(events, pid));
    vector_each (ring, &events->rings)
        TRY(add_counted(events, pid, ring));
    return NULL;
}

struct error *perf_events_open_rings(struct perf_events *events, struct perf_event_attr attributes)
{
    /* The rings belong to idle events of our own, so they outlive any one of the threads. */
    begin_opening(events, attributes);
    TRY(open_rings(events, 0));
    events->own_descriptors = events->descriptors.count;
    events->attributes.disabled = 0;
    return NULL;
}

/* The rest are for binaries, and for the files of /proc. */
static bool leaves_enough_descriptors(int descriptor)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
           (rlim_t)descriptor < limit.rlim_cur - limit.rlim_cur / SPARE_DESCRIPTOR_SHARE;
}

struct error *perf_events_add_thread(struct perf_events *events, pid_t pid, pid_t tid)
{
    vector_each (ring, &events->rings) {
        int descriptor = open_event(events, tid, ring->processor);
        if (descriptor >= 0 && !leaves_enough_descriptors(descriptor)) {
            close(events->descriptors.items[--events->descriptors.count]);
            descriptor = -1;
            errno = EMFILE;
        }
        events->lacks_descriptors |= descriptor < 0 && errno == EMFILE;
        if (descriptor < 0)
            return errno == ESRCH ? NULL : explain_refusal(pid);
        if (ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
            return error_from_errno("cannot share a ring between perf events");
        TRY(add_counted(events, tid, ring));
    }
    return NULL;
}

/* An event hangs up when its thread has ended, and all that have inherited it. */
static void close_spent_events(struct perf_events *events)
{
    size_t kept = events->own_descriptors;
    for (size_t i = kept; i < events->descriptors.count; i++) {
        struct pollfd event = {.fd = events->descriptors.items[i]};
        if (poll(&event, 1, 0) > 0 && event.revents & POLLHUP)
            close_event(events, event.fd);
        else
            events->descriptors.items[kept++] = event.fd;
    }
    events->descriptors.count = events->count_when_tidied = kept;
}

struct error *perf_events_add_process(struct perf_events *events, pid_t pid)
{
    if (events->descriptors.count > events->count_when_tidied * 5 / 4)
        close_spent_events(events);
    CLEANUP(map_deinit) struct map seen = {0};
    size_t seen_before = SIZE_MAX;
    for (int round = 0; round < MAX_ATTACH_ROUNDS && seen.count != seen_before; round++) {
        seen_before = seen.count;
        AUTO_VECTOR u32_vector tids = {0};
        proc_list_threads(pid, &tids);
        vector_each (tid, &tids)
            if (!map_insert(&seen, *tid)->number++)
                TRY(perf_events_add_thread(events, pid, (pid_t)*tid));
    }
    return NULL;
}

void perf_events_enable(struct perf_events *events, bool is_on)
{
    events->attributes.disabled = !is_on; /* for those that are added later */
    for (size_t i = events->own_descriptors; i < events->descriptors.count; i++)
        ioctl(events->descriptors.items[i], is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
              0);
}

void perf_events_wake_at_samples(struct perf_events *events, processor_reader *reader_of,
                                 const void *context)
{
    for (size_t i = events->own_descriptors; i < events->descriptors.count; i++) {
        int descriptor = events->descriptors.items[i];
        uint64_t *waker = &map_insert(&events->wakers, (uint32_t)descriptor)->number;
        uint32_t processor = (uint32_t)*waker;
        pid_t tid = reader_of ? reader_of(context, processor) : 0;
        if (*waker == map_key_pair((uint32_t)tid, processor))
            continue;
        *waker = map_key_pair((uint32_t)tid, processor);
        /* An event that has a signal to send does so at every sample, whatever its watermark. */
        fcntl(descriptor, F_SETSIG, PERF_WAKEUP_SIGNAL);
        fcntl(descriptor, F_SETOWN_EX, &(struct f_owner_ex){.type = F_OWNER_TID, .pid = tid});
        fcntl(descriptor, F_SETFL, tid ? O_ASYNC : 0);
    }
}

void perf_events_deinit(struct perf_events *events)
{
    vector_each (ring, &events->rings)
        munmap(ring->control, (size_t)(ring->bytes + ring->size - (uint8_t *)ring->control));
    vector_each (descriptor, &events->descriptors)
        close(*descriptor);
    vector_free(&events->rings);
    vector_free(&events->closed_counts);
    map_deinit(&events->wakers);
    map_deinit(&events->counted_by_id);
    map_deinit(&events->counted_by_descriptor);
    vector_free(&events->descriptors);
}
