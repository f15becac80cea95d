#include "capture/go/heap.h"

#include "base/file.h"
#include "capture/go/heap_switch.h"
#include "unwind/go_frames.h"

enum {
    WORD = sizeof(uint64_t),
    MEMORY_BUCKET = 1,
    MAX_BUCKET_FRAMES = 1040,
    SHALLOWEST_LIMIT = 32, /* Go keeps this many frames, and from 1.23 on 128 */
    CYCLES = 4,            /* the published counts, and three of collections to come */
    LARGEST_CYCLE = 32,
    BUCKETS_IN_READ = 256,
    PAST_ATTEMPTS = 8, /* a collection spoils one */
    /* Readings take at most one part in this many of the time. */
    READING_RARITY = 300,
    /* What follows the last reading is lost at an exit, and would be much of a short run. */
    EARLY_RARITY = 20,
    NOTABLE_UNREAD_SHARE = 5,
    FEWEST_NOTABLE_UNREAD = 5,
};

#define LONGEST_LOOK_NS MILLISECOND
/* runtime.GC publishes once more when it has swept, which the count of collections does not show.
 */
#define SWEEPING_NS (100 * MILLISECOND)
#define QUIET_INTERVAL_NS (200 * MILLISECOND)
#define EARLY_NS (5 * SECOND)

struct bucket_header {
    uint64_t next_with_hash, next;
    uint64_t type, hash, size, frame_count;
};

static uint64_t stir(uint64_t hash, uint64_t word)
{
    hash += word;
    hash += hash << 10;
    return hash ^ hash >> 6;
}

/* The runtime's own hash of the stack and the size. If it fits, so does our idea of the layout. */
static bool is_sound(const struct bucket_header *header, const uint64_t *stack)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < header->frame_count; i++)
        hash = stir(hash, stack[i]);
    hash = stir(hash, header->size);
    hash += hash << 3;
    return (hash ^ hash >> 11) == header->hash;
}

/* Go lists an address for each inlined call too, where dwell finds those from the innermost. */
static void convert_stack(const struct go_process *process, const uint64_t *stack, size_t count,
                          struct heap_bucket *bucket)
{
    AUTO_VECTOR source_frame_vector inlined = {0};
    struct go_function function = {.name = ""};
    size_t to_skip = 0;
    for (size_t i = 0; i < count; i++) {
        struct code_frame frame = go_process_frame(process, stack[i]);
        if (to_skip && frame.address >= function.entry && frame.address < function.end) {
            to_skip--;
            continue;
        }
        function = go_frame_function(frame);
        inlined.count = 0;
        if (*function.name)
            go_table_lookup(&frame.module->rules.go, frame.address, &inlined);
        to_skip = GREATER(inlined.count, 1) - 1;
        vector_push(&bucket->frames, frame);
    }
    if (!count)
        vector_push(&bucket->frames, marker_frame(MARKER_UNKNOWN));
    if (count >= SHALLOWEST_LIMIT && !function.is_outermost)
        bucket->truncation = TRUNCATED_GO_PROFILE;
    go_frames_elide(&bucket->frames, bucket->truncation);
    vector_each (frame, &bucket->frames)
        module_retain(frame->module);
}

/* False if the list cannot be read on. */
static bool read_new_bucket(struct go_heap *heap)
{
    const struct go_process *process = heap->process;
    struct bucket_header header;
    uint64_t stack[MAX_BUCKET_FRAMES];
    uint64_t stack_address = heap->next_in_list + sizeof header;
    if (!go_read(process, heap->next_in_list, &header, sizeof header))
        return false;
    bool has_stack = header.type == MEMORY_BUCKET && header.frame_count <= MAX_BUCKET_FRAMES;
    if (has_stack && !go_read(process, stack_address, stack, header.frame_count * WORD))
        return false;
    if (!has_stack || !is_sound(&header, stack) || header.size > INT64_MAX) {
        if (go_process_refresh(heap->process))
            go_process_notice(process, AFFECTS_HEAP, "samples are missing from the Go heap",
                              "its runtime's profile has a layout that dwell does not know");
        return false;
    }
    struct heap_bucket bucket = {.counts = stack_address + header.frame_count * WORD,
                                 .size = header.size};
    convert_stack(process, stack, header.frame_count, &bucket);
    vector_push(&heap->buckets, bucket);
    heap->next_in_list = header.next;
    return true;
}

static struct heap_amount scale(uint64_t count, uint64_t size, uint64_t rate)
{
    double factor = rate > 1 && size ? 1 / (1 - exp(-(double)size / (double)rate)) : 1;
    return (struct heap_amount){.objects = (int64_t)LESSER((double)count * factor, 0x1p62),
                                .bytes = (int64_t)LESSER((double)(count * size) * factor, 0x1p62)};
}

static struct heap_amount minus(struct heap_amount a, struct heap_amount b)
{
    return (struct heap_amount){a.objects - b.objects, a.bytes - b.bytes};
}

static void add_event(const struct go_heap *heap, const struct heap_bucket *bucket,
                      enum heap_event_kind kind, struct heap_amount amount, int64_t time_ns)
{
    struct collector *collector = heap->process->collector;
    struct batch *batch = collector->batch;
    if (!amount.objects && !amount.bytes)
        return;
    vector_push(&batch->chunk.heap.events,
                {.time_ns = time_ns - collector->start_ns,
                 .amount = bucket->size,
                 .kind = kind,
                 .thread = batch_add_identity(batch, go_process_identity(heap->process)),
                 .stack = batch_add_stack(batch, &bucket->frames, 0, bucket->truncation),
                 .objects = amount.objects,
                 .bytes = amount.bytes});
    collector_make_room(collector);
}

struct sampled_counts {
    uint64_t allocations;
    uint64_t frees;
};

static void update(struct go_heap *heap, struct heap_bucket *bucket, struct sampled_counts counts,
                   uint64_t rate)
{
    struct collector *collector = heap->process->collector;
    /* Before the first collection the counts ran ahead of what it then published. */
    uint64_t allocations = GREATER(counts.allocations, bucket->allocations + bucket->ignored);
    uint64_t live = allocations - LESSER(counts.frees, allocations);
    allocations -= bucket->ignored;
    collector->totals.heap_samples += allocations - bucket->allocations;
    bucket->allocations = allocations;
    struct heap_amount allocated = scale(allocations, bucket->size, rate);
    struct heap_amount in_use = scale(LESSER(live, allocations), bucket->size, rate);
    bool is_past = heap->past == PAST_IS_TO_READ;
    int64_t time_ns = is_past ? collector->start_ns : heap->read_ns;
    struct heap_amount more = minus(allocated, bucket->allocated);
    /* A piece stands for its own period, and must not have all the allocations before it. */
    if (is_past && collector->live_stacks) {
        add_event(heap, bucket, HEAP_GROUP_STILL_LIVE, in_use, time_ns);
    } else {
        add_event(heap, bucket, HEAP_GROUP_ALLOCATED, more, time_ns);
        add_event(heap, bucket, HEAP_GROUP_FREED, minus(more, minus(in_use, bucket->in_use)),
                  time_ns);
    }
    bucket->allocated = allocated;
    bucket->in_use = in_use;
}

static void explain_switching_off(const struct go_heap *heap)
{
    go_process_notice(heap->process, AFFECTS_HEAP, "there are no more samples of the Go heap",
                      "it has set runtime.MemProfileRate to 0");
    heap->process->collector->heap_was_explained = true;
}

/* Like Go's own profile, it has the counts that are not yet published until some are. */
static bool read_some_counts(struct go_heap *heap)
{
    const struct go_process *process = heap->process;
    size_t cycle_size = process->layout->release->profile_cycle_size;
    size_t cycles = heap->has_published && heap->past != PAST_IS_TO_IGNORE ? 1 : CYCLES;
    struct heap_bucket *buckets = heap->buckets.items + heap->next_bucket;
    size_t count = LESSER(heap->buckets.count - heap->next_bucket, BUCKETS_IN_READ);
    struct iovec places[BUCKETS_IN_READ + 1] = {
        go_place(process->bias + process->layout->heap_rate, WORD)};
    for (size_t i = 0; i < count; i++)
        places[i + 1] = go_place(buckets[i].counts, cycles * cycle_size);
    char bytes[WORD + BUCKETS_IN_READ * CYCLES * LARGEST_CYCLE];
    uint32_t collections = process->collections;
    if (!go_read_places(process, places, count + 1, bytes))
        return false;
    /* A collection moves counts from one cycle to another, so a sum could have them twice. */
    if (cycles > 1 && process->layout->memstats &&
        (!go_process_refresh(heap->process) || process->collections != collections))
        return false;
    uint64_t rate = go_number_at(bytes, 0, WORD);
    heap->was_switched_off = !rate && heap->memory < 0;
    /* Some releases set the rate as they initialise the runtime, after its first threads start. */
    if (heap->was_switched_off && heap->buckets.count)
        explain_switching_off(heap);
    if (heap->was_switched_off)
        return false;
    if (!rate && heap->past != PAST_IS_TO_IGNORE && !heap->has_published)
        go_heap_set_rate(process, heap->memory, process->collector->heap_period);
    for (size_t i = 0; i < count; i++) {
        struct sampled_counts counts = {0};
        for (size_t cycle = 0; cycle < cycles; cycle++) {
            size_t offset = WORD + (i * cycles + cycle) * cycle_size;
            counts.allocations += go_number_at(bytes, offset, WORD);
            counts.frees += go_number_at(bytes, offset + WORD, WORD);
        }
        if (heap->past == PAST_IS_TO_IGNORE)
            buckets[i].ignored = counts.allocations;
        else
            update(heap, &buckets[i], counts, rate);
    }
    heap->next_bucket += count;
    return true;
}

static void begin_reading(struct go_heap *heap, int64_t now_ns)
{
    const struct go_process *process = heap->process;
    heap->has_published = process->collections > 0;
    heap->collections = process->collections;
    heap->read_ns = now_ns;
    heap->cost_ns = 0;
    heap->next_bucket = 0;
    heap->is_reading = go_read_variable(process, process->layout->heap_buckets, &heap->list_head,
                                        sizeof heap->list_head);
    heap->next_in_list = heap->list_head;
}

static void read_until(struct go_heap *heap, int64_t deadline_ns)
{
    int64_t start_ns = monotonic_ns(), now_ns = start_ns;
    for (; heap->is_reading && now_ns < deadline_ns; now_ns = monotonic_ns()) {
        if (heap->next_in_list && heap->next_in_list != heap->newest && read_new_bucket(heap))
            continue;
        heap->next_in_list = heap->newest = heap->list_head;
        bool was_read = read_some_counts(heap);
        heap->is_reading = was_read && heap->next_bucket < heap->buckets.count;
        if (was_read && !heap->is_reading)
            heap->past = PAST_IS_KNOWN;
    }
    heap->cost_ns += LESSER(now_ns - start_ns, 2 * LONGEST_LOOK_NS);
}

bool go_heap_look(struct go_heap *heap)
{
    int64_t now_ns = monotonic_ns();
    if (heap->collections != heap->process->collections)
        heap->collected_ns = now_ns;
    int64_t interval_ns =
        !heap->has_published || now_ns - heap->collected_ns < SWEEPING_NS ? 0 : QUIET_INTERVAL_NS;
    int64_t rarity = now_ns - heap->began_ns < EARLY_NS ? EARLY_RARITY : READING_RARITY;
    if (!heap->is_reading &&
        (heap->past != PAST_IS_KNOWN ||
         now_ns - heap->read_ns >= GREATER(interval_ns, heap->cost_ns * rarity)))
        begin_reading(heap, now_ns);
    read_until(heap, now_ns + LONGEST_LOOK_NS);
    return heap->is_reading;
}

void go_heap_read(struct go_heap *heap)
{
    read_until(heap, INT64_MAX);
    begin_reading(heap, monotonic_ns());
    read_until(heap, INT64_MAX);
}

void go_heap_state_all(struct go_heap *heap, enum heap_event_kind kind, int64_t time_ns)
{
    vector_each (bucket, &heap->buckets)
        add_event(heap, bucket, kind, bucket->in_use, time_ns);
}

void go_heap_note_exit(struct go_heap *heap)
{
    uint32_t unread = heap->process->collections - heap->collections;
    if (unread >= FEWEST_NOTABLE_UNREAD &&
        unread > heap->process->collections / NOTABLE_UNREAD_SHARE)
        go_process_notice(heap->process, AFFECTS_HEAP,
                          "the last collections' allocations are missing from the Go heap",
                          "it ended before dwell could read them");
    go_heap_state_all(heap, HEAP_GROUP_LEFT_AT_EXIT, monotonic_ns());
}

void go_heap_init(struct go_heap *heap, struct go_process *process)
{
    *heap = (struct go_heap){.process = process,
                             .began_ns = monotonic_ns(),
                             .past = process->attached_ns ? PAST_IS_TO_READ : PAST_IS_KNOWN,
                             .memory = -1};
    if (process->layout->has_c_code &&
        (!process->collector->preloads || elf_file_is_static(&go_process_module(process)->file)))
        go_process_notice(process, AFFECTS_HEAP, "heap samples leave out the C code",
                          "dwell stands in for malloc only in a dynamic program that it starts");
    if (process->layout->reads_own_heap_profile)
        return;
    uint64_t wanted = process->collector->heap_period, rate = 0;
    heap->memory = go_heap_open_memory(process);
    go_read_variable(process, process->layout->heap_rate, &rate, sizeof rate);
    if (rate && !process->attached_ns)
        return; /* it was switched on at its exec */
    /* Before sampling begins, or the first samples could be taken for earlier ones. */
    heap->past = PAST_IS_TO_IGNORE;
    for (int i = 0; i < PAST_ATTEMPTS && heap->memory >= 0 && heap->past == PAST_IS_TO_IGNORE; i++)
        go_heap_read(heap);
    bool is_on = go_heap_set_rate(process, heap->memory, wanted);
    process->collector->heap_was_explained |= !is_on;
    if (!is_on)
        go_process_notice(process, AFFECTS_HEAP, "there are no samples of the Go heap",
                          "its memory may not be written, to switch them on");
    else
        go_process_notice(process, AFFECTS_HEAP, "earlier allocations are unknown in the Go heap",
                          process->attached_ns ? "it took no samples until dwell attached"
                                               : "it took no samples for its first milliseconds");
}

void go_heap_deinit(struct go_heap *heap)
{
    if (heap->was_switched_off)
        explain_switching_off(heap);
    if (heap->memory >= 0)
        go_heap_set_rate(heap->process, heap->memory, 0);
    close_pointee(&heap->memory);
    vector_each (bucket, &heap->buckets) {
        vector_each (frame, &bucket->frames)
            module_release(frame->module);
        vector_free(&bucket->frames);
    }
    vector_free(&heap->buckets);
}
