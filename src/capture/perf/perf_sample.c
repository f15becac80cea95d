#include "capture/perf/perf_sample.h"

#include "processor/processor.h"

/* Every record of the recorder's but a sample ends with the thread, the time and the event's id. */
enum {
    TRAILER_SIZE = 24,
    BRANCH_ENTRY_SIZE = 24,
    /* These are newer than some systems' headers. */
    FORMAT_LOST = 1 << 4,
    BRANCH_HW_INDEX = 1 << 17,
    BRANCH_COUNTERS = 1 << 19,
};

struct perf_layout perf_recorders_layout(void)
{
    return (struct perf_layout){.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                               PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                                               PERF_SAMPLE_STACK_USER,
                                .user_registers = host_processor->perf_registers.mask};
}

static uint64_t read_if(struct cursor *body, uint64_t is_present)
{
    return is_present ? cursor_u64(body) : 0;
}

static struct cursor take_array(struct cursor *body, uint64_t count, size_t item_size)
{
    return cursor_take(body, count <= cursor_left(body) ? count * item_size : UINT64_MAX);
}

static void skip_counts(struct cursor *body, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(body) : 1;
    read_if(body, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    read_if(body, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    take_array(body, count,
               sizeof(uint64_t) * (1U + !!(format & PERF_FORMAT_ID) + !!(format & FORMAT_LOST)));
}

static void skip_branches(struct cursor *body, uint64_t type)
{
    uint64_t count = cursor_u64(body);
    read_if(body, type & BRANCH_HW_INDEX);
    take_array(body, count, BRANCH_ENTRY_SIZE + (type & BRANCH_COUNTERS ? sizeof(uint64_t) : 0));
}

/* The kernel's part and the user's each start with a marker, and then the program counter. */
static void read_chain(struct cursor *body, struct perf_sample *sample)
{
    struct cursor bytes = take_array(body, cursor_u64(body), sizeof(uint64_t));
    const uint64_t *chain = (const uint64_t *)bytes.at;
    size_t length = cursor_left(&bytes) / sizeof *chain;
    size_t user = 0;
    while (user < length && chain[user] != PERF_CONTEXT_USER)
        user++;
    if (user && *chain == PERF_CONTEXT_KERNEL) {
        sample->kernel_chain = chain + 1;
        sample->kernel_depth = user - 1;
    }
    if (length > user + 1) {
        sample->user_chain = chain + user + 1;
        sample->user_depth = length - user - 1;
    }
    if (length > user + 2) {
        sample->snapshot.chain = chain + user + 2;
        sample->snapshot.chain_length = length - user - 2;
    }
}

/* A sample has one for each bit of the mask, and the unwinder wants only some. */
static void read_registers(struct cursor *body, uint64_t mask, struct registers *registers)
{
    uint64_t wanted = host_processor->perf_registers.mask;
    for (; mask; mask &= mask - 1) {
        uint64_t bit = mask & -mask;
        uint64_t value = cursor_u64(body);
        if (wanted & bit)
            register_write(
                registers,
                host_processor->perf_registers.order[__builtin_popcountll(wanted & (bit - 1))],
                value);
    }
}

static bool read_snapshot(const struct perf_layout *layout, struct cursor *body,
                          struct snapshot *snapshot)
{
    if (read_if(body, layout->sample_type & PERF_SAMPLE_REGS_USER) == PERF_SAMPLE_REGS_ABI_NONE)
        return false;
    read_registers(body, layout->user_registers, &snapshot->registers);
    if (!(layout->sample_type & PERF_SAMPLE_STACK_USER))
        return false;
    struct cursor stack = cursor_take(body, cursor_u64(body));
    uint64_t copied = read_if(body, cursor_left(&stack));
    snapshot->stack_address = snapshot->registers.values[REGISTER_SP];
    snapshot->stack = stack.at;
    snapshot->stack_size = LESSER(copied, cursor_left(&stack));
    snapshot->ends_early = copied < cursor_left(&stack);
    const register_set needed = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP);
    return !body->failed && (snapshot->registers.known & needed) == needed;
}

static void read_thread_and_time(uint64_t fields, struct cursor *body, struct perf_sample *sample)
{
    uint64_t ids = read_if(body, fields & PERF_SAMPLE_TID);
    sample->snapshot.pid = sample->pid = (pid_t)(uint32_t)ids;
    sample->tid = (pid_t)(ids >> 32);
    sample->time_ns = (int64_t)read_if(body, fields & PERF_SAMPLE_TIME);
}

static void read_start(uint64_t fields, struct cursor *body, struct perf_sample *sample)
{
    *sample = (struct perf_sample){.event = read_if(body, fields & PERF_SAMPLE_IDENTIFIER)};
    sample->address = read_if(body, fields & PERF_SAMPLE_IP);
    read_thread_and_time(fields, body, sample);
    read_if(body, fields & PERF_SAMPLE_ADDR);
    sample->event = read_if(body, fields & PERF_SAMPLE_ID) ?: sample->event;
}

bool perf_sample_read(const struct perf_layout *layout, struct cursor body,
                      struct perf_sample *sample)
{
    uint64_t fields = layout->sample_type;
    read_start(fields, &body, sample);
    read_if(&body, fields & PERF_SAMPLE_STREAM_ID);
    read_if(&body, fields & PERF_SAMPLE_CPU);
    sample->period = read_if(&body, fields & PERF_SAMPLE_PERIOD);
    if (fields & PERF_SAMPLE_READ)
        skip_counts(&body, layout->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        read_chain(&body, sample);
    if (fields & PERF_SAMPLE_RAW)
        cursor_take(&body, cursor_u32(&body));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&body, layout->branch_sample_type);
    sample->has_snapshot = read_snapshot(layout, &body, &sample->snapshot);
    return !body.failed;
}

void perf_record_read_ids(const struct perf_layout *layout, uint32_t type, struct cursor body,
                          struct perf_sample *ids)
{
    uint64_t fields = layout->sample_type;
    if (type == PERF_RECORD_SAMPLE) {
        read_start(fields, &body, ids);
        return;
    }
    const uint64_t in_trailer = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    size_t size = sizeof(uint64_t) * (size_t)__builtin_popcountll(fields & in_trailer);
    struct cursor trailer = cursor_from(body, cursor_left(&body) - size);
    *ids = (struct perf_sample){0};
    read_thread_and_time(fields, &trailer, ids);
    ids->event = read_if(&trailer, fields & PERF_SAMPLE_ID);
    read_if(&trailer, fields & PERF_SAMPLE_STREAM_ID);
    read_if(&trailer, fields & PERF_SAMPLE_CPU);
    ids->event = read_if(&trailer, fields & PERF_SAMPLE_IDENTIFIER) ?: ids->event;
}

size_t perf_record_time_offset(struct perf_event_header header)
{
    size_t thread =
        header.type == PERF_RECORD_SAMPLE ? sizeof header : (size_t)header.size - TRAILER_SIZE;
    return thread + sizeof(uint64_t);
}
