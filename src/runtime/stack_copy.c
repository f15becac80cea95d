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

static bool is_own_stack(uintptr_t sp)
{
    return sp >= stack_low + RED_ZONE_SIZE && sp < stack_top;
}

void *stack_copy_reserve(struct ring_writer *writer, enum when_full when_full, uintptr_t sp,
                         size_t record_size)
{
    size_t size = is_own_stack(sp) ? stack_top - sp + RED_ZONE_SIZE : FOREIGN_STACK_COPY;
    size = size < MAX_STACK_COPY ? size : MAX_STACK_COPY;
    char *record = ring_writer_reserve(writer, record_size + size, when_full);
    if (!record && size > CROWDED_STACK_COPY) {
        size = CROWDED_STACK_COPY;
        record = ring_writer_reserve(writer, record_size + size, DROP_WHEN_FULL);
    }
    if (record)
        ((struct wire_stack *)(record + record_size))[-1].size = (uint32_t)size;
    return record;
}

size_t stack_copy_from(uintptr_t sp, void *copy, size_t most)
{
    if (!is_own_stack(sp))
        return machine_read_safely(copy, sp, most);
    size_t size = most < stack_top - sp ? most : stack_top - sp;
    machine_copy(copy, (const void *)sp, size);
    return size;
}

size_t stack_copy_fill(struct wire_stack *stack)
{
    uintptr_t address = stack->registers[REGISTER_SP];
    size_t size = stack->size;
    if (is_own_stack(address)) {
        address -= RED_ZONE_SIZE;
        size = size < stack_top - address ? size : stack_top - address;
        machine_copy(stack + 1, (const void *)address, size);
    } else {
        size = machine_read_safely(stack + 1, address, size);
    }
    stack->address = address;
    stack->size = (uint32_t)size;
    stack->flags = loader_watch_is_stale() ? STACK_MODULES_STALE : 0;
    stack->event_position = event_ring_stream() ? event_ring.head : 0;
    return size;
}
