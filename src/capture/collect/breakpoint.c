#include "capture/collect/breakpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "processor/processor.h"

enum {
    LARGEST_RING = 128 << 10,
    /* The header, the time, the registers and their kind, and the stack's two sizes. */
    RECORD_OVERHEAD = (5 + REGISTER_COUNT) * sizeof(uint64_t),
};

/* Rings count as locked memory, and the sampler's may have left little or none. */
static void map_ring(struct breakpoint *breakpoint, uint64_t hits, size_t record_size)
{
    size_t size = page_size();
    while (size <= hits * record_size && size < LARGEST_RING)
        size *= 2;
    for (; size >= page_size() && size > record_size; size /= 2) {
        void *memory = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED,
                            breakpoint->descriptor, 0);
        if (memory != MAP_FAILED) {
            breakpoint->ring = memory;
            breakpoint->ring_size = size;
            breakpoint->capacity = LESSER(hits, (size - 1) / record_size);
            return;
        }
    }
}

bool breakpoint_open(struct breakpoint *breakpoint, pid_t tid, uint64_t address, uint64_t hits,
                     uint32_t stack_size)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = host_processor->perf_registers.mask,
        .sample_stack_user = stack_size,
        .disabled = 1,
        .pinned = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    *breakpoint = (struct breakpoint){.address = address,
                                      .descriptor = (int)syscall(SYS_perf_event_open, &attributes,
                                                                 tid, -1, -1, PERF_FLAG_FD_CLOEXEC),
                                      .capacity = 1};
    if (breakpoint->descriptor < 0)
        return false;
    map_ring(breakpoint, hits, RECORD_OVERHEAD + stack_size);
    breakpoint->allowed = breakpoint->capacity;
    if (ioctl(breakpoint->descriptor, PERF_EVENT_IOC_REFRESH, breakpoint->allowed) == 0)
        return true;
    breakpoint_close(breakpoint);
    return false;
}

static uint64_t count_hits(const struct breakpoint *breakpoint)
{
    uint64_t count;
    return read(breakpoint->descriptor, &count, sizeof count) == sizeof count ? count : UINT64_MAX;
}

/* Records are made of whole words, so a word never wraps around the ring. */
static const void *word_at(const struct breakpoint *breakpoint, uint64_t position)
{
    return (const char *)breakpoint->ring + page_size() + position % breakpoint->ring_size;
}

static struct cursor take_record(struct breakpoint *breakpoint, size_t size, struct buffer *scratch)
{
    uint64_t tail = breakpoint->ring->data_tail;
    size_t first_part = LESSER(size, breakpoint->ring_size - tail % breakpoint->ring_size);
    scratch->count = 0;
    buffer_add(scratch, word_at(breakpoint, tail), first_part);
    buffer_add(scratch, word_at(breakpoint, 0), size - first_part);
    scratch->count = 0;
    __atomic_store_n(&breakpoint->ring->data_tail, tail + size, __ATOMIC_RELEASE);
    return cursor_over(scratch->items, size);
}

bool breakpoint_next_hit(struct breakpoint *breakpoint, int64_t until_ns,
                         struct breakpoint_hit *hit, struct buffer *scratch)
{
    *hit = (struct breakpoint_hit){.is_last = true};
    if (!breakpoint->ring)
        return count_hits(breakpoint) != 0;
    uint64_t tail = breakpoint->ring->data_tail;
    if (tail == __atomic_load_n(&breakpoint->ring->data_head, __ATOMIC_ACQUIRE))
        return false;
    const struct perf_event_header *header = word_at(breakpoint, tail);
    /* Any other record says that hits were lost or throttled. */
    if (header->type != PERF_RECORD_SAMPLE)
        return true;
    hit->time_ns = *(const int64_t *)word_at(breakpoint, tail + sizeof *header);
    if (hit->time_ns > until_ns)
        return false;
    struct cursor record = cursor_from(take_record(breakpoint, header->size, scratch),
                                       sizeof *header + sizeof hit->time_ns);
    if (cursor_u64(&record) == PERF_SAMPLE_REGS_ABI_NONE)
        return true;
    struct snapshot *snapshot = &hit->snapshot;
    for (int i = 0; i < REGISTER_COUNT; i++)
        register_write(&snapshot->registers, host_processor->perf_registers.order[i],
                       cursor_u64(&record));
    struct cursor stack = cursor_take(&record, cursor_u64(&record));
    uint64_t copied = cursor_left(&stack) ? cursor_u64(&record) : 0;
    snapshot->stack_address = snapshot->registers.values[REGISTER_SP];
    snapshot->stack = stack.at;
    snapshot->stack_size = LESSER(copied, cursor_left(&stack));
    hit->is_last = record.failed || ++breakpoint->taken >= breakpoint->allowed;
    return true;
}

void breakpoint_renew(struct breakpoint *breakpoint)
{
    uint64_t more = breakpoint->capacity - (breakpoint->allowed - breakpoint->taken);
    /* If the old allowance ran out first, it was off for a while, and that hit stays the last. */
    if (2 * more >= breakpoint->capacity &&
        ioctl(breakpoint->descriptor, PERF_EVENT_IOC_REFRESH, more) == 0 &&
        count_hits(breakpoint) < breakpoint->allowed)
        breakpoint->allowed += more;
}

uint64_t breakpoint_close(struct breakpoint *breakpoint)
{
    uint64_t count = count_hits(breakpoint);
    if (breakpoint->ring)
        munmap(breakpoint->ring, page_size() + breakpoint->ring_size);
    close(breakpoint->descriptor);
    return LESSER(count, breakpoint->allowed) - breakpoint->taken;
}
