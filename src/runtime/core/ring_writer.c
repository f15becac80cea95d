#include "runtime/core/ring_writer.h"

#include <time.h>

enum {
    REWIND_OFFSET = 256 << 10,
    NAP_NS = 100000,
    /* A ring grows no further once it has this size, and room for this many of the record. */
    AMPLE_CAPACITY = 2 << 20,
    AMPLE_RECORDS = 16,
};

static bool has_ring(const struct ring_writer *writer)
{
    return writer->view.header && writer->image == (uint32_t)connection_owner();
}

void ring_writer_close(struct ring_writer *writer)
{
    if (has_ring(writer))
        extent_close(&writer->view);
    extent_unmap(&writer->view);
}

/* Moves to a first or a larger ring, in which the record fits. */
static inline bool replace_ring(struct ring_writer *writer, struct session *session, size_t size)
{
    if (has_ring(writer) && writer->view.capacity >= AMPLE_CAPACITY &&
        writer->view.capacity >= AMPLE_RECORDS * size)
        return false;
    uint32_t capacity = has_ring(writer) ? writer->view.capacity * RING_GROWTH : SMALLEST_EXTENT;
    while (capacity < size)
        capacity *= RING_GROWTH;
    struct extent_view view;
    if (!extent_claim(session, EXTENT_RECORDS, capacity, &view))
        return false;
    ring_writer_close(writer);
    *writer = (struct ring_writer){.view = view, .image = (uint32_t)connection_owner()};
    struct record_ring_header *header = view.header;
    header->tid = connection_ring_thread();
    header->owner = connection_owner();
    return true;
}

/*
 * An empty ring wraps early, so that a quiet thread touches few pages. Until the recorder has
 * passed the padding, only the bytes before `offset` are free, so those must hold many such
 * records.
 */
static inline bool is_worth_rewinding(size_t offset, size_t size)
{
    return offset >= REWIND_OFFSET && offset >= AMPLE_RECORDS * size;
}

static inline void *try_reserve(struct ring_writer *writer, size_t size)
{
    const struct record_ring_header *header = writer->view.header;
    size_t capacity = writer->view.capacity;
    char *bytes = extent_view_bytes(&writer->view);
    uint64_t used = writer->head - atomic_load_explicit(&header->tail, memory_order_acquire);
    size_t offset = writer->head & (capacity - 1);
    size_t to_end = capacity - offset;
    bool wraps = size > to_end || (!used && is_worth_rewinding(offset, size));
    if (used > capacity || (wraps ? to_end : 0) + size > capacity - used)
        return NULL;
    if (!wraps)
        return bytes + offset;
    struct wire_header *padding = (struct wire_header *)(bytes + offset);
    padding->size = (uint32_t)to_end;
    padding->kind = WIRE_PADDING;
    writer->head += to_end;
    return bytes;
}

/* Waits for the tail to move. After a timeout, it fails at once until the tail has moved. */
__attribute__((noinline)) static bool await_recorder(struct ring_writer *writer,
                                                     enum when_full patience_ns)
{
    const struct record_ring_header *header = writer->view.header;
    uint64_t tail = header->tail;
    if (!patience_ns || tail == writer->head || writer->gave_up_at == (uint32_t)tail + 1)
        return false;
    for (int64_t deadline = machine_now_ns() + patience_ns; connection_session();) {
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
        if (header->tail != tail)
            return true;
        if (machine_now_ns() > deadline)
            break;
    }
    writer->gave_up_at = (uint32_t)tail + 1;
    return false;
}

void ring_writer_await_empty(struct ring_writer *writer, enum when_full patience)
{
    while (connection_session() && has_ring(writer) && await_recorder(writer, patience))
        continue;
}

void *ring_writer_reserve(struct ring_writer *writer, size_t size, enum when_full when_full)
{
    size = wire_aligned(size);
    for (struct session *session; (session = connection_session());) {
        void *room = has_ring(writer) ? try_reserve(writer, size) : NULL;
        if (room)
            return room;
        if (replace_ring(writer, session, size))
            continue;
        if (!has_ring(writer)) {
            connection_report(TROUBLE_NO_RING);
            return NULL;
        }
        /* The recorder may have emptied the ring just before the wait looked at it. */
        if (!await_recorder(writer, when_full))
            return try_reserve(writer, size);
    }
    return NULL;
}

uint64_t ring_writer_commit(struct ring_writer *writer, enum wire_kind kind, size_t size)
{
    struct session *session = connection_session();
    if (!session || !has_ring(writer))
        return 0;
    struct record_ring_header *header = writer->view.header;
    char *record =
        (char *)extent_view_bytes(&writer->view) + (writer->head & (writer->view.capacity - 1));
    uint64_t order = session->next_order++;
    *(struct wire_header *)record = (struct wire_header){
        .size = wire_aligned(size), .kind = kind, .order = order, .time_ns = connection_now_ns()};
    writer->head += wire_aligned(size);
    atomic_store_explicit(&header->head, writer->head, memory_order_release);
    return order;
}
