#include "runtime/stack_copy.h"

#include "runtime/event_ring.h"
#include "runtime/loader_watch.h"

enum {
    FOREIGN_STACK_COPY = 64 << 10, /* a coroutine's or a signal stack, whose end we do not know */
    CROWDED_STACK_COPY = 8 << 10,  /* a truncated stack is better than none */
};

#ifdef INJECTED
static const uintptr_t stack_low, stack_top; /* every stack is foreign */
#else
static THREAD_LOCAL uintptr_t stack_low;
static THREAD_LOCAL uintptr_t stack_top;

void stack_copy_set_bounds(uintptr_t low, uintptr_t top)
{
    stack_low = low;
    stack_top = top;
}
#endif

void *stack_copy_reserve(struct ring_writer *writer, enum when_full when_full,
                         const uint64_t registers[REGISTER_COUNT], size_t *record_size)
{
    uintptr_t address = registers[REGISTER_SP];
    bool is_own_stack = address >= stack_low + RED_ZONE_SIZE && address < stack_top;
    size_t size = FOREIGN_STACK_COPY;
    if (is_own_stack) {
        address -= RED_ZONE_SIZE;
        size = stack_top - address < MAX_STACK_COPY ? stack_top - address : MAX_STACK_COPY;
    }
    char *record = ring_writer_reserve(writer, *record_size + size, when_full);
    if (!record && size > CROWDED_STACK_COPY) {
        size = CROWDED_STACK_COPY;
        record = ring_writer_reserve(writer, *record_size + size, DROP_WHEN_FULL);
    }
    if (!record)
        return NULL;

    struct wire_stack *stack = (struct wire_stack *)(record + *record_size) - 1;
    if (is_own_stack)
        machine_copy(stack + 1, (const void *)address, size);
    else
        size = machine_read_safely(stack + 1, address, size);
    machine_copy(stack->registers, registers, sizeof stack->registers);
    stack->address = address;
    stack->size = (uint32_t)size;
    stack->flags = loader_watch_is_stale() ? STACK_MODULES_STALE : 0;
    stack->event_position = event_ring_stream() ? event_ring.head : 0;
    *record_size += size;
    return record;
}
