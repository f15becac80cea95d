#include "capture/perf/perf_sample.h"

#include "processor/processor.h"

/* Every record but a sample ends with the thread, the time and the event's id. */
enum {
    TRAILER_SIZE = 24
};

/* The kernel's part and the user's each start with a marker, and then the program counter. */
static void read_chain(struct cursor *body, struct perf_sample *sample)
{
    struct cursor bytes = cursor_take(body, cursor_u64(body) * sizeof(uint64_t));
    const uint64_t *chain = (const uint64_t *)bytes.at;
    size_t length = cursor_left(&bytes) / sizeof *chain;
    size_t user = 0;
    while (user < length && chain[user] != PERF_CONTEXT_USER)
        user++;
    if (user && *chain == PERF_CONTEXT_KERNEL) {
        sample->kernel_chain = chain + 1;
        sample->kernel_depth = user - 1;
    }
    if (length > user + 2) {
        sample->snapshot.chain = chain + user + 2;
        sample->snapshot.chain_length = length - user - 2;
    }
}

static bool read_snapshot(struct cursor *body, struct snapshot *snapshot)
{
    if (cursor_u64(body) == PERF_SAMPLE_REGS_ABI_NONE)
        return false;
    for (int i = 0; i < REGISTER_COUNT; i++)
        register_write(&snapshot->registers, host_processor->perf_registers.order[i],
                       cursor_u64(body));
    struct cursor stack = cursor_take(body, cursor_u64(body));
    uint64_t copied = cursor_left(&stack) ? cursor_u64(body) : 0;
    snapshot->stack_address = snapshot->registers.values[REGISTER_SP];
    snapshot->stack = stack.at;
    snapshot->stack_size = LESSER(copied, cursor_left(&stack));
    snapshot->ends_early = copied < cursor_left(&stack);
    return !body->failed;
}

void perf_sample_read(struct cursor body, struct perf_sample *sample)
{
    *sample = (struct perf_sample){.pid = (pid_t)cursor_u32(&body)};
    sample->snapshot.pid = sample->pid;
    sample->tid = (pid_t)cursor_u32(&body);
    sample->time_ns = (int64_t)cursor_u64(&body);
    sample->event = cursor_u64(&body);
    read_chain(&body, sample);
    sample->has_snapshot = read_snapshot(&body, &sample->snapshot);
}

size_t perf_record_time_offset(struct perf_event_header header)
{
    size_t thread =
        header.type == PERF_RECORD_SAMPLE ? sizeof header : (size_t)header.size - TRAILER_SIZE;
    return thread + sizeof(uint64_t);
}
