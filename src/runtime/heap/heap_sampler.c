#include "runtime/heap/heap_sampler.h"

#include "runtime/core/host.h"
#include "runtime/core/stack_copy.h"

#define LN_2_FRACTION 0xb17217f7d1cf79abU /* times 2^64 */
#define NEVER (UINT64_MAX / 2)

enum {
    FRACTION_BITS = 32,
    /* From this period up, a full ring stalls the program only briefly, and then drops samples. */
    LIGHT_PERIOD = 512 << 10,
};

#ifndef INJECTED
THREAD_LOCAL struct heap_thread this_heap;
#endif
struct block_table heap_blocks[BLOCK_SOURCES];
enum when_full heap_when_full;

static uint64_t period; /* 0 if the heap is not being recorded */

/* The next allocation then takes the slow path, which attaches another tally. */
static void forget_tally(void)
{
    this_heap.countdown = this_heap.random_state = 0;
    heap_tally_release();
}

void heap_sampler_start(void)
{
    forget_tally(); /* an earlier free may have attached a dummy tally */
    struct session *session = connection_session();
    if (!session || !session->heap_period)
        return;
    heap_tally_start(session);
    heap_when_full = connection_attachment.drops_samples   ? DROP_WHEN_FULL
                     : session->heap_period < LIGHT_PERIOD ? WAIT_WHEN_FULL
                                                           : WAIT_BRIEFLY_WHEN_FULL;
    bool has_tables = true;
    for (int source = 0; source < BLOCK_SOURCES; source++)
        has_tables &= block_table_init(&heap_blocks[source]);
    if (has_tables)
        period = session->heap_period;
    else
        connection_report(TROUBLE_NO_HEAP);
}

void heap_sampler_stop(void)
{
    if (!period)
        return;
    period = 0;
    heap_tally_stop();
    block_table_empty(&heap_blocks[FROM_MALLOC]);
}

void heap_sampler_resume_in_child(void)
{
    forget_tally();
}

void heap_sampler_stop_thread(void)
{
    this_heap.is_exiting = true;
    forget_tally();
    ring_writer_close(&this_heap.writer);
}

bool heap_pause(void)
{
    bool was_paused = this_heap.is_paused;
    this_heap.is_paused = true;
    return was_paused;
}

void heap_resume(bool state)
{
    this_heap.is_paused = state;
}

/* -log2(value / 2^64), in integers: floating point would raise the program's exception flags. */
static uint64_t negative_log2(uint64_t value)
{
    int zeroes = __builtin_clzll(value);
    uint64_t result = (uint64_t)(zeroes + 1) << FRACTION_BITS;
    /* Squaring a number between 1 and 2 doubles its logarithm, which yields the next bit. */
    uint64_t mantissa = value << zeroes;
    for (int bit = FRACTION_BITS - 1; bit >= 0; bit--) {
        mantissa = (uint64_t)((unsigned __int128)mantissa * mantissa >> 64);
        if (mantissa >> 63)
            result -= UINT64_C(1) << bit;
        else
            mantissa <<= 1;
    }
    return result;
}

static void draw_countdown(void)
{
    if (!this_heap.random_state)
        this_heap.random_state =
            mix_bits((uint64_t)machine_now_ns() + ((uint64_t)machine_thread_id() << 40));
    this_heap.random_state += 0x9e3779b97f4a7c15U;
    uint64_t means =
        (uint64_t)((unsigned __int128)negative_log2(mix_bits(this_heap.random_state) | 1) *
                       LN_2_FRACTION >>
                   64);
    this_heap.countdown =
        period == 1 ? 0 : (uint64_t)((unsigned __int128)means * period >> FRACTION_BITS);
}

static void count_loss(void)
{
    struct session *session = connection_session();
    if (session)
        session->lost_heap_events++;
}

static bool enter(void)
{
    if (this_heap.is_busy) {
        count_loss();
        return false;
    }
    this_heap.is_busy = true;
#ifdef INJECTED
    host_check_heap_ring();
#endif
    return true;
}

static void leave(void)
{
    /* libc frees a little more after the last destructor, and nothing of ours runs after that. */
    if (this_heap.is_exiting)
        ring_writer_close(&this_heap.writer);
    this_heap.is_busy = false;
}

/* It never starts the library, which allocates: an allocator may be calling, with its lock held. */
bool heap_begin_record(void)
{
    return period && !this_heap.is_paused && host_has_started() && host_start() && enter();
}

void heap_end_record(bool was_written)
{
    if (!was_written)
        count_loss();
    leave();
}

static void send_free(uint64_t id)
{
    struct wire_free *record =
        ring_writer_reserve(&this_heap.writer, sizeof *record, heap_when_full);
    if (!record) {
        count_loss();
        return;
    }
    record->block = id;
    ring_writer_commit(&this_heap.writer, WIRE_FREE, sizeof *record);
}

/* Inlined, as the recorder expects exactly one frame of the sampler's below the hook. */
__attribute__((always_inline)) static inline void send_allocation(enum block_source source,
                                                                  const void *block, size_t size)
{
    /* The address is in use again, so its last block was freed in some way that we do not see. */
    uint64_t id = block_table_take(&heap_blocks[source], (uintptr_t)block);
    if (id)
        send_free(id);
    struct wire_allocation *record = stack_copy_reserve(&this_heap.writer, heap_when_full,
                                                        machine_stack_pointer(), sizeof *record);
    if (!record) {
        count_loss();
        return;
    }
    record->size = size;
    record->is_from_pool = source == FROM_POOL;
    machine_read_registers(record->stack.registers);
    id = ring_writer_commit(&this_heap.writer, WIRE_ALLOCATION,
                            sizeof *record + stack_copy_fill(&record->stack));
    if (id && !block_table_put(&heap_blocks[source],
                               (struct block){.address = (uintptr_t)block, .id = id}))
        count_loss();
}

static bool is_recording(void)
{
    bool state = heap_pause();
    bool is_connected = host_start();
    heap_resume(state);
    if (!host_has_started())
        return false;
    heap_tally_attach();
    if (!(is_connected && period))
        this_heap.countdown = NEVER;
    return is_connected && period;
}

/* Whether the block is to be sampled. */
static bool count_allocation(enum block_source source, const void *block, size_t size)
{
    if (this_heap.is_paused || !is_recording())
        return false;
    if (block && source == FROM_MALLOC)
        heap_tally_allocation(this_heap.tally, size);
    if (!this_heap.random_state) {
        draw_countdown();
        if (heap_counts_down(&this_heap, size))
            return false;
    }
    draw_countdown();
    return block;
}

__attribute__((noinline)) void heap_sample_allocation(enum block_source source, const void *block,
                                                      size_t size)
{
    this_heap.slow_calls++;
    if (count_allocation(source, block, size) && enter()) {
        send_allocation(source, block, size);
        leave();
    }
    if (this_heap.is_exiting)
        forget_tally();
}

void heap_count_free(void)
{
    if (!host_has_started())
        return;
#ifdef INJECTED
    host_start(); /* this may be the first hook of a forked child */
#endif
    heap_tally_attach();
    this_heap.tally->frees++;
    if (this_heap.is_exiting)
        forget_tally();
}

uint64_t heap_detach(enum block_source source, const void *block)
{
    if (!block || !enter())
        return 0;
    uint64_t id = block_table_take(&heap_blocks[source], (uintptr_t)block);
    leave();
    return id;
}

void heap_settle(const void *block, uint64_t id, bool lives_on)
{
    if (!enter())
        return;
    if (!lives_on)
        send_free(id);
    else if (!block_table_put(&heap_blocks[FROM_MALLOC],
                              (struct block){.address = (uintptr_t)block, .id = id}))
        count_loss();
    leave();
}

void heap_report_free(uint64_t id)
{
    if (!id || !enter())
        return;
    send_free(id);
    leave();
}

#ifndef INJECTED
void heap_free_range(const void *start, size_t size)
{
    if (!enter())
        return;
    block_table_take_range(&heap_blocks[FROM_POOL], (uintptr_t)start, size, send_free);
    leave();
}
#endif
