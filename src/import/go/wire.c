#include "import/go/wire.h"

#include <ctype.h>

#include "base/clock.h"

enum {
    HEADER_SIZE = 16,
    MAX_BATCH_SIZE = 64 << 10,
    FIRST_WITH_END_MARKS = 26,
    FIRST_ALLOCATION_EVENT = 128, /* of GODEBUG=traceallocfree=1 */
};

/* The numbers in each event, with its step in time. 0 for what no thread writes. */
static const uint8_t field_counts[UINT8_MAX + 1] = {
    [GO_PROCS_CHANGE] = 3,
    [GO_PROC_START] = 3,
    [GO_PROC_STOP] = 1,
    [GO_PROC_STEAL] = 4,
    [GO_PROC_STATUS] = 3,
    [GO_CREATE] = 4,
    [GO_CREATE_SYSCALL] = 2,
    [GO_START] = 3,
    [GO_DESTROY] = 1,
    [GO_DESTROY_SYSCALL] = 1,
    [GO_STOP] = 3,
    [GO_BLOCK] = 3,
    [GO_UNBLOCK] = 4,
    [GO_SYSCALL_BEGIN] = 3,
    [GO_SYSCALL_END] = 1,
    [GO_SYSCALL_END_BLOCKED] = 1,
    [GO_STATUS] = 4,
    [GO_STW_BEGIN] = 3,
    [GO_STW_END] = 1,
    [GO_GC_ACTIVE] = 2,
    [GO_GC_BEGIN] = 3,
    [GO_GC_END] = 2,
    [GO_SWEEP_ACTIVE] = 2,
    [GO_SWEEP_BEGIN] = 2,
    [GO_SWEEP_END] = 3,
    [GO_ASSIST_ACTIVE] = 2,
    [GO_ASSIST_BEGIN] = 2,
    [GO_ASSIST_END] = 1,
    [GO_HEAP_ALLOC] = 2,
    [GO_HEAP_GOAL] = 2,
    [GO_LABEL] = 2,
    [GO_TASK_BEGIN] = 5,
    [GO_TASK_END] = 3,
    [GO_REGION_BEGIN] = 4,
    [GO_REGION_END] = 4,
    [GO_LOG] = 5,
    [GO_SWITCH] = 3,
    [GO_SWITCH_DESTROY] = 3,
    [GO_CREATE_BLOCKED] = 4,
    [GO_STATUS_STACK] = 5,
    [FIRST_ALLOCATION_EVENT] = 4,
    4,
    2,
    3,
    3,
    2,
    3,
    3,
    2,
};

unsigned go_wire_version(struct text bytes)
{
    if (bytes.length < HEADER_SIZE || !text_starts_with(bytes, "go 1."))
        return 0;
    unsigned version = 0;
    const char *at = bytes.start + strlen("go 1.");
    for (int i = 0; i < 2 && isdigit((unsigned char)*at); i++)
        version = version * 10 + (unsigned)(*at++ - '0');
    return memcmp(at, " trace\0\0", strlen(" trace") + 2) == 0 ? version : 0;
}

struct go_wire go_wire_of(struct text bytes)
{
    return (struct go_wire){.version = go_wire_version(bytes),
                            .rest =
                                cursor_from(cursor_over(bytes.start, bytes.length), HEADER_SIZE)};
}

static void read_samples(struct cursor *data, struct go_generation *generation)
{
    while (cursor_left(data)) {
        if (cursor_u8(data) != GO_CPU_SAMPLE)
            cursor_fail(data);
        struct go_cpu_sample sample = {.ticks = cursor_varint(data)};
        sample.thread = cursor_varint(data);
        cursor_varint(data); /* the P */
        sample.goroutine = cursor_varint(data);
        sample.stack = cursor_varint(data);
        vector_push(&generation->samples, sample);
    }
}

static void read_clocks(struct go_batch *batch, struct go_generation *generation)
{
    struct cursor *data = &batch->data;
    while (cursor_left(data)) {
        uint8_t type = cursor_u8(data);
        if (type == GO_FREQUENCY) {
            uint64_t frequency = cursor_varint(data);
            generation->ns_per_tick = frequency ? (double)SECOND / (double)frequency : 0;
        } else if (type == GO_CLOCK_SNAPSHOT) {
            generation->wall_ticks = batch->ticks + cursor_varint(data);
            cursor_varint(data); /* the monotonic clock */
            uint64_t seconds = cursor_varint(data) % UINT32_MAX;
            generation->wall_ns = (int64_t)(seconds * SECOND + cursor_varint(data) % SECOND);
        } else if (type != GO_SYNC) {
            cursor_fail(data);
        }
    }
}

static bool sort_batch(struct go_batch batch, struct go_generation *generation)
{
    struct cursor body = batch.data;
    switch (cursor_left(&body) ? cursor_u8(&body) : 0) {
    case GO_STRINGS:
        vector_push(&generation->string_batches, body);
        return true;
    case GO_STACKS:
        vector_push(&generation->stack_batches, body);
        return true;
    case GO_CPU_SAMPLES:
        read_samples(&body, generation);
        return !body.failed;
    case GO_FREQUENCY:
    case GO_SYNC:
        read_clocks(&batch, generation);
        return !batch.data.failed;
    default:
        vector_push(&generation->batches, batch);
        return true;
    }
}

static void clear(struct go_generation *generation)
{
    generation->number = generation->last_ticks = 0;
    generation->first_ticks = UINT64_MAX;
    generation->ns_per_tick = 0;
    generation->batches.count = generation->samples.count = 0;
    generation->string_batches.count = generation->stack_batches.count = 0;
}

static bool is_whole(const struct go_generation *generation)
{
    return generation->ns_per_tick > 0 && generation->string_batches.count;
}

struct error *go_wire_next(struct go_wire *wire, struct go_generation *generation)
{
    clear(generation);
    bool has_end_marks = wire->version >= FIRST_WITH_END_MARKS;
    while (cursor_left(&wire->rest)) {
        struct cursor next = wire->rest;
        uint8_t type = cursor_u8(&next);
        if (type == GO_END_OF_GENERATION && is_whole(generation)) {
            wire->rest = next;
            return NULL;
        }
        if (type == GO_EXPERIMENTAL_BATCH)
            cursor_u8(&next);
        uint64_t number = cursor_varint(&next);
        struct go_batch batch = {.thread = cursor_varint(&next)};
        batch.ticks = cursor_varint(&next);
        bool is_next_ones = generation->number && number != generation->number;
        if (is_next_ones && !has_end_marks && is_whole(generation))
            return NULL;
        batch.data = cursor_sized(&next);
        if ((type != GO_EVENT_BATCH && type != GO_EXPERIMENTAL_BATCH) ||
            (!next.failed &&
             (!number || is_next_ones || cursor_left(&batch.data) > MAX_BATCH_SIZE)))
            return error_new("it is damaged");
        if (next.failed)
            break;
        if (type == GO_EVENT_BATCH && !sort_batch(batch, generation))
            return error_new("it is damaged");
        generation->number = number;
        generation->first_ticks = LESSER(generation->first_ticks, batch.ticks);
        generation->last_ticks = GREATER(generation->last_ticks, batch.ticks);
        wire->rest = next;
    }
    return has_end_marks || cursor_left(&wire->rest) || !is_whole(generation)
               ? error_new("it is cut short")
               : NULL;
}

void go_generation_deinit(struct go_generation *generation)
{
    vector_free(&generation->batches);
    vector_free(&generation->samples);
    vector_free(&generation->string_batches);
    vector_free(&generation->stack_batches);
}

bool go_wire_read_event(struct cursor *data, struct go_raw_event *event)
{
    struct cursor rest = *data;
    event->type = cursor_u8(&rest);
    event->tick_step = cursor_varint(&rest);
    size_t count = field_counts[event->type];
    for (size_t i = 1; i < count; i++)
        event->arguments[i - 1] = cursor_varint(&rest);
    *data = rest;
    return count && !rest.failed;
}
