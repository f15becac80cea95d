#include "runtime/ring_writer.h"

#include <time.h>

enum {
    /* An empty ring starts over from here, so that a quiet thread touches few pages. */
    REWIND_OFFSET = 256 << 10,
    NAP_NS = 100000,
    PATIENCE_NS = 2000000000,
};

static bool claim(struct ring_writer *writer, struct session *session)
{
    uint64_t owner = connection_owner();
    for (uint32_t index = 0; index < SESSION_SLOTS; index++) {
        struct ring_slot *slot = &session->slots[index];
        uint64_t unowned = 0;
        if (slot->owner || !atomic_compare_exchange_strong(&slot->owner, &unowned, owner))
            continue;
        slot->tid = connection_ring_thread();
        for (uint32_t used = session->slots_used; used <= index;)
            atomic_compare_exchange_weak(&session->slots_used, &used, index + 1);
        char *bytes = connection_ring(index);
        if (!bytes) {
            slot->closed = true;
            break;
        }
        *writer = (struct ring_writer){.slot = slot, .bytes = bytes, .owner = owner};
        return true;
    }
    connection_report(TROUBLE_NO_RING);
    return false;
}

static void *try_reserve(struct ring_writer *writer, uint64_t tail, size_t size)
{
    uint64_t used = writer->head - tail;
    size_t offset = writer->head % RING_SIZE;
    size_t to_end = RING_SIZE - offset;
    bool wraps = size > to_end || (!used && offset >= REWIND_OFFSET && size <= offset);
    if (used > RING_SIZE || (wraps ? to_end : 0) + size > RING_SIZE - used)
        return NULL;
    if (!wraps)
        return writer->bytes + offset;
    const uint32_t padding[] = {(uint32_t)to_end, WIRE_PADDING};
    machine_copy(writer->bytes + offset, padding, sizeof padding);
    writer->head += to_end;
    return writer->bytes;
}

void *ring_writer_reserve(struct ring_writer *writer, size_t size, enum when_full when_full)
{
    struct session *session = connection_session();
    if (!session || (writer->owner != connection_owner() && !claim(writer, session)))
        return NULL;
    for (int64_t deadline = 0;;) {
        uint64_t tail = atomic_load_explicit(&writer->slot->tail, memory_order_acquire);
        void *room = try_reserve(writer, tail, wire_aligned(size));
        if (room)
            return room;
        if (!session_is_live(session) || when_full == DROP_WHEN_FULL ||
            writer->gave_up_at == tail + 1)
            return NULL;
        if (!deadline)
            deadline = machine_now_ns() + PATIENCE_NS;
        else if (machine_now_ns() > deadline)
            writer->gave_up_at = tail + 1;
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    }
}

uint64_t ring_writer_commit(struct ring_writer *writer, enum wire_kind kind, size_t size)
{
    struct session *session = connection_session();
    if (!session)
        return 0;
    uint64_t order = session->next_order++;
    *(struct wire_header *)(writer->bytes + writer->head % RING_SIZE) =
        (struct wire_header){wire_aligned(size), kind, order, machine_now_ns()};
    writer->head += wire_aligned(size);
    atomic_store_explicit(&writer->slot->head, writer->head, memory_order_release);
    return order;
}

void ring_writer_close(struct ring_writer *writer)
{
    if (writer->owner && writer->owner == connection_owner())
        writer->slot->closed = true;
    *writer = (struct ring_writer){0};
}
