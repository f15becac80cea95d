#include "capture/ring_reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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
        {&entry}, (long)((uintptr_t)&session->recorder_tid - (uintptr_t)&entry), NULL};
    session->recorder_tid = (uint32_t)gettid();
    syscall(SYS_set_robust_list, &list, sizeof list);
}

struct error *ring_reader_init(struct ring_reader *reader, int descriptor,
                               struct event_settings events, struct call_settings calls)
{
    uint64_t metric_pages = sizeof(struct session) + (calls.max_depth ? PLAN_SPACE : 0);
    struct ring_layout layout = {metric_pages + (uint64_t)METRIC_PAGES * METRIC_PAGE_SIZE,
                                 events.ring_size + RING_SIZE};
    uint64_t token = 0;
    struct stat namespace;
    if (getrandom(&token, sizeof token, 0) < 0 || stat("/proc/self/ns/pid", &namespace) != 0)
        return error_from_errno("cannot share memory with the program (is /proc mounted?)");
    AUTO_FREE char *name = format_string("dwell-%016" PRIx64, token);
    if (descriptor == OWN_MEMORY)
        descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, so that no process can shrink it under us. Untouched pages take no memory. */
    void *session =
        descriptor >= 0 && fchmod(descriptor, 0600) == 0 &&
                ftruncate(descriptor, (off_t)event_ring_offset(layout, SESSION_SLOTS)) == 0 &&
                fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0
            ? mmap(NULL, sizeof(struct session), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
            : MAP_FAILED;
    if (session == MAP_FAILED) {
        struct error *error =
            error_from_errno("cannot share memory with the program (see `ulimit -f` and `-v`)");
        close(descriptor);
        return error;
    }
    *reader = (struct ring_reader){
        .descriptor = descriptor,
        .session = session,
        .layout = layout,
        .events = events,
        .metric_pages = metric_pages,
        .address = format_string("/proc/%d/fd/%d /memfd:%s (deleted)", getpid(), descriptor, name),
    };
    reader->session->layout = SESSION_LAYOUT;
    reader->session->rings = layout;
    reader->session->events.settings = events;
    reader->session->calls.settings = calls;
    announce_liveness(reader->session);
    reader->session->pid_namespace = namespace.st_ino;
    reader->session->next_order = 1;
    return NULL;
}

static void consume(struct ring_reader *reader, uint32_t index, uint64_t size)
{
    struct ring_state *ring = &reader->rings.items[index];
    ring->tail += size;
    atomic_store_explicit(&reader->session->slots[index].tail, ring->tail, memory_order_release);
}

/* Loads the ring's next header, if it has a record from before `order_limit`. */
static bool peek(struct ring_reader *reader, uint32_t index, uint64_t order_limit)
{
    struct ring_state *ring = &reader->rings.items[index];
    while (ring->tail != ring->head) {
        uint64_t written = ring->head - ring->tail;
        size_t offset = ring->tail % RING_SIZE;
        size_t available = LESSER(written, RING_SIZE - offset);
        ring->next = (struct wire_header){0};
        memcpy(&ring->next, ring->bytes + offset, LESSER(available, sizeof ring->next));
        bool is_padding = ring->next.kind == WIRE_PADDING;
        if (written > RING_SIZE || ring->next.size > available || ring->next.size % 8 ||
            ring->next.size < (is_padding ? SMALLEST_RECORD : sizeof ring->next) ||
            (!is_padding && ring->next.order >= reader->session->next_order)) {
            reader->damaged_rings++;
            consume(reader, index, written);
        } else if (is_padding) {
            consume(reader, index, ring->next.size);
        } else {
            return ring->next.order < order_limit;
        }
    }
    return false;
}

static uint64_t pending_order(const struct ring_reader *reader, size_t position)
{
    return reader->rings.items[reader->pending.items[position]].next.order;
}

static void sift_down(struct ring_reader *reader, size_t position)
{
    for (size_t child; (child = 2 * position + 1) < reader->pending.count; position = child) {
        if (child + 1 < reader->pending.count &&
            pending_order(reader, child + 1) < pending_order(reader, child))
            child++;
        if (pending_order(reader, position) <= pending_order(reader, child))
            return;
        uint32_t index = reader->pending.items[position];
        reader->pending.items[position] = reader->pending.items[child];
        reader->pending.items[child] = index;
    }
}

static void map_new_rings(struct ring_reader *reader)
{
    uint32_t used = reader->session->slots_used;
    for (uint32_t index = (uint32_t)reader->rings.count; index < LESSER(used, SESSION_SLOTS);
         index++) {
        void *bytes = mmap(NULL, RING_SIZE, PROT_READ, MAP_SHARED, reader->descriptor,
                           (off_t)ring_offset(reader->layout, index));
        if (bytes == MAP_FAILED)
            memory_exhausted();
        vector_push(&reader->rings, {.bytes = bytes});
    }
}

/* Call only once the writer has stopped for good. */
static void free_if_empty(struct ring_reader *reader, uint32_t index)
{
    struct ring_slot *slot = &reader->session->slots[index];
    struct ring_state *ring = &reader->rings.items[index];
    if (slot->head != ring->tail)
        return;
    ring->head = ring->tail = 0;
    slot->head = slot->tail = 0;
    slot->closed = slot->tid = 0;
    slot->owner = 0;
}

bool ring_reader_drain(struct ring_reader *reader,
                       void (*deliver)(void *context, const struct ring_record *), void *context)
{
    struct session *session = reader->session;
    if (!session)
        return false;
    /* Whatever a record from before this moment depends on is in some ring by now. */
    uint64_t order_limit = session->next_order;
    map_new_rings(reader);
    bool busy = false;
    for (uint32_t index = 0; index < reader->rings.count; index++) {
        struct ring_state *ring = &reader->rings.items[index];
        if (session->slots[index].closed)
            free_if_empty(reader, index);
        ring->head = atomic_load_explicit(&session->slots[index].head, memory_order_acquire);
        if (peek(reader, index, order_limit))
            vector_push(&reader->pending, index);
    }
    for (size_t position = reader->pending.count / 2; position--;)
        sift_down(reader, position);

    for (size_t delivered = 0; reader->pending.count; sift_down(reader, 0)) {
        uint32_t index = reader->pending.items[0];
        const struct ring_state *ring = &reader->rings.items[index];
        uint64_t owner = session->slots[index].owner;
        deliver(context,
                &(struct ring_record){
                    ring->next, (pid_t)(owner >> 32), (pid_t)session->slots[index].tid,
                    (uint32_t)owner,
                    cursor_over(ring->bytes + ring->tail % RING_SIZE, ring->next.size), index});
        delivered += ring->next.size;
        busy = delivered > BUSY_RING;
        consume(reader, index, ring->next.size);
        if (!peek(reader, index, order_limit))
            reader->pending.items[0] = reader->pending.items[--reader->pending.count];
    }
    return busy;
}

bool ring_reader_has_unread(const struct ring_reader *reader, pid_t pid)
{
    uint32_t used = reader->session->slots_used;
    for (uint32_t index = 0; index < LESSER(used, SESSION_SLOTS); index++) {
        const struct ring_slot *slot = &reader->session->slots[index];
        if ((pid_t)(slot->owner >> 32) == pid && slot->head != slot->tail)
            return true;
    }
    return false;
}

void ring_reader_sweep(struct ring_reader *reader,
                       bool (*is_over)(void *context, pid_t pid, pid_t tid, uint32_t image),
                       void *context)
{
    for (uint32_t index = 0; index < reader->rings.count; index++) {
        const struct ring_slot *slot = &reader->session->slots[index];
        uint64_t owner = slot->owner;
        if (owner && is_over(context, (pid_t)(owner >> 32), (pid_t)slot->tid, (uint32_t)owner))
            free_if_empty(reader, index);
    }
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
    vector_each (ring, &reader->rings)
        munmap((void *)ring->bytes, RING_SIZE);
    /* A process that runs on keeps its views of the rings, but not their memory. */
    fallocate(reader->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)reader->layout.start, (off_t)(SESSION_SLOTS * reader->layout.stride));
    munmap(reader->session, sizeof *reader->session);
    close(reader->descriptor);
    free(reader->address);
    vector_free(&reader->rings);
    vector_free(&reader->pending);
    *reader = (struct ring_reader){0};
}
