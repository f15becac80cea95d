#include "capture/session/ring_reader.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "capture/processes/proc_files.h"
#include "wire/doorway.h"

enum {
    BUSY_RING = 128 << 10,
    SMALLEST_RECORD = 8
};

/* Takes the place of glibc's list for this thread, which locks no robust mutex. */
static void announce_liveness(struct session *session)
{
    static struct robust_list_head list;
    static struct robust_list entry = {&list.list};
    list = (struct robust_list_head){
        .list = {&entry},
        .futex_offset = (long)((uintptr_t)&session->recorder_tid - (uintptr_t)&entry),
        .list_op_pending = NULL};
    session->recorder_tid = (uint32_t)gettid();
    syscall(SYS_set_robust_list, &list, sizeof list);
}

struct error *ring_reader_init(struct ring_reader *reader, struct event_settings events,
                               struct call_settings calls)
{
    uint64_t token = 0;
    struct stat proc;
    if (getrandom(&token, sizeof token, 0) < 0 || stat("/proc/self", &proc) != 0)
        return error_from_errno("cannot share memory with the program (is /proc mounted?)");
    int64_t filters = 0;
    proc_read_status_number(getpid(), "Seccomp_filters", &filters);
    AUTO_FREE char *name =
        format_string("dwell-%016" PRIx64 FILTER_COUNT_MARK "%" PRId64, token, filters);
    TRY(shared_pool_init(&reader->pool, name));
    reader->descriptor = reader->pool.descriptor;
    reader->session = reader->pool.session;
    reader->events = events;
    reader->setting = format_string(SESSION_SETTING "/proc/%d/fd/%d /memfd:%s (deleted)", getpid(),
                                    reader->descriptor, name);
    reader->session->events.settings = events;
    reader->session->calls.settings = calls;
    announce_liveness(reader->session);
    reader->session->pid_namespace = proc_namespace(getpid(), "pid");
    reader->session->proc_device = proc.st_dev;
    reader->session->time_namespace = proc_namespace(getpid(), "time");
    reader->session->next_order = 1;
    return NULL;
}

void ring_reader_open_doorway(struct ring_reader *reader)
{
    if (!reader->session)
        return;
    reader->doorkeeper = doorkeeper_start(strchr(reader->setting, '=') + 1, reader->descriptor);
    reader->session->has_doorway = reader->doorkeeper;
}

static void consume(struct ring_state *ring, uint64_t size)
{
    ring->tail += size;
    atomic_store_explicit(&ring->header->tail, ring->tail, memory_order_release);
}

static const char *next_bytes(const struct ring_state *ring)
{
    return (const char *)ring->header + EXTENT_HEADER + ring->tail % ring->capacity;
}

/* Loads the ring's next header, if it has a record from before `order_limit`. */
static bool peek(struct ring_reader *reader, uint32_t index, uint64_t order_limit)
{
    struct ring_state *ring = &reader->rings.items[index];
    while (ring->tail != ring->head) {
        uint64_t written = ring->head - ring->tail;
        size_t available = LESSER(written, ring->capacity - ring->tail % ring->capacity);
        ring->next = (struct wire_header){0};
        memcpy(&ring->next, next_bytes(ring), LESSER(available, sizeof ring->next));
        bool is_padding = ring->next.kind == WIRE_PADDING;
        if (written > ring->capacity || ring->next.size > available || ring->next.size % 8 ||
            ring->next.size < (is_padding ? SMALLEST_RECORD : sizeof ring->next) ||
            (!is_padding && ring->next.order >= reader->session->next_order)) {
            reader->damaged_rings++;
            DEBUG_LOG(DEBUG_RINGS,
                      "ring %u is damaged by a record of kind %u and %u bytes; skipping %" PRIu64
                      " bytes",
                      ring->extent, ring->next.kind, ring->next.size, written);
            consume(ring, written);
        } else if (is_padding) {
            consume(ring, ring->next.size);
        } else {
            return ring->next.order < order_limit;
        }
    }
    return false;
}

static struct heap_entry pending_ring(const struct ring_reader *reader, uint32_t index)
{
    return (struct heap_entry){.key = (int64_t)reader->rings.items[index].next.order,
                               .index = index};
}

static void adopt_new_rings(struct ring_reader *reader)
{
    struct shared_pool *pool = &reader->pool;
    for (uint32_t extent = 0; shared_pool_hold_next(pool, EXTENT_RECORDS, &extent); extent++) {
        struct record_ring_header *header = shared_pool_header(pool, extent);
        uint64_t owner = header->owner;
        pid_t tid = thread_ids_translate(&reader->thread_ids, (pid_t)(owner >> 32), header->tid);
        vector_push(&reader->rings, {.extent = extent,
                                     .capacity = shared_pool_capacity(pool, extent),
                                     .owner = owner,
                                     .tid = tid,
                                     .header = header});
    }
    reader->damaged_rings += pool->saw_damage;
    pool->saw_damage = false;
}

/* Call only once the writer has stopped for good. The last ring takes the place of one freed. */
static void free_if_empty(struct ring_reader *reader, struct ring_state *ring)
{
    if (ring->header->head != ring->tail)
        return;
    shared_pool_free(&reader->pool, ring->extent);
    *ring = reader->rings.items[--reader->rings.count];
}

bool ring_reader_drain(struct ring_reader *reader,
                       void (*deliver)(void *context, const struct ring_record *), void *context)
{
    struct session *session = reader->session;
    if (!session)
        return false;
    /* Whatever a record from before this moment depends on is in some ring by now. */
    uint64_t order_limit = session->next_order;
    adopt_new_rings(reader);
    bool busy = false;
    for (uint32_t index = 0; index < reader->rings.count; index++) {
        struct ring_state *ring = &reader->rings.items[index];
        ring->head = atomic_load_explicit(&ring->header->head, memory_order_acquire);
        if (peek(reader, index, order_limit))
            min_heap_add(&reader->pending, pending_ring(reader, index), NULL);
    }

    for (size_t delivered = 0; reader->pending.count;) {
        uint32_t index = (uint32_t)reader->pending.items[0].index;
        struct ring_state *ring = &reader->rings.items[index];
        uint32_t kind = ring->next.kind;
        if (kind == WIRE_HOOK_REQUEST || kind == WIRE_HOOKS_READY || kind == WIRE_CALLERS)
            ring->open_order = ring->next.order;
        /* A process that has begun meanwhile may be adopted there, which moves the rings. */
        deliver(context, &(struct ring_record){
                             .header = ring->next,
                             .pid = (pid_t)(ring->owner >> 32),
                             .tid = ring->tid,
                             .image = (uint32_t)ring->owner,
                             .bytes = cursor_over(next_bytes(ring), ring->next.size),
                         });
        ring = &reader->rings.items[index];
        delivered += ring->next.size;
        busy = delivered > BUSY_RING;
        consume(ring, ring->next.size);
        if (peek(reader, index, order_limit))
            min_heap_replace_first(&reader->pending, pending_ring(reader, index), NULL);
        else
            min_heap_take(&reader->pending, NULL);
    }
    for (size_t left = reader->rings.count; left; left--)
        if (shared_pool_is_closed(&reader->pool, reader->rings.items[left - 1].extent))
            free_if_empty(reader, &reader->rings.items[left - 1]);
    return busy;
}

bool ring_reader_reply(struct ring_reader *reader, uint64_t order, uint64_t offset, uint64_t size)
{
    vector_each (ring, &reader->rings) {
        if (ring->open_order != order)
            continue;
        ring->header->reply.offset = offset;
        ring->header->reply.size = size;
        ring->header->reply.request = order;
        return true;
    }
    return false;
}

void ring_reader_answer_pid_questions(const struct ring_reader *reader)
{
    for (size_t i = 0; i < PID_QUESTIONS; i++) {
        uint64_t question = reader->session->pid_questions[i];
        pid_t pid = question && !(question & PID_IS_ANSWER)
                        ? thread_ids_find_process(question >> 32, (pid_t)(question & INT32_MAX))
                        : 0;
        if (pid)
            atomic_compare_exchange_strong(&reader->session->pid_questions[i], &question,
                                           (question & ~(uint64_t)UINT32_MAX) | PID_IS_ANSWER |
                                               (uint32_t)pid);
    }
}

bool ring_reader_has_unread(struct ring_reader *reader, pid_t pid)
{
    adopt_new_rings(reader);
    vector_each (ring, &reader->rings)
        if ((pid_t)(ring->owner >> 32) == pid && ring->header->head != ring->tail)
            return true;
    return false;
}

void ring_reader_sweep(struct ring_reader *reader,
                       bool (*is_over)(void *context, pid_t pid, pid_t tid, uint32_t image),
                       void *context)
{
    for (size_t left = reader->rings.count; left; left--) {
        struct ring_state *ring = &reader->rings.items[left - 1];
        if (is_over(context, (pid_t)(ring->owner >> 32), ring->tid, (uint32_t)ring->owner))
            free_if_empty(reader, ring);
    }
    if (reader->session)
        shared_pool_sweep(&reader->pool);
}

void ring_reader_end(struct ring_reader *reader)
{
    if (reader->session)
        reader->session->recorder_tid = 0;
}

void ring_reader_deinit(struct ring_reader *reader)
{
    if (!reader->session)
        return;
    ring_reader_end(reader);
    doorkeeper_stop(reader->doorkeeper);
    thread_ids_deinit(&reader->thread_ids);
    shared_pool_deinit(&reader->pool);
    free(reader->setting);
    vector_free(&reader->rings);
    vector_free(&reader->pending);
    *reader = (struct ring_reader){0};
}
