#include "runtime/core/stack_copy.h"

#include "runtime/core/event_ring.h"
#include "runtime/core/host.h"
#include "runtime/core/python_copy.h"
#include "wire/goroutine.h"

enum {
    FOREIGN_STACK_COPY = 64 << 10, /* a coroutine's or a signal stack, whose end we do not know */
    CROWDED_STACK_COPY = 8 << 10,  /* a truncated stack is better than none */
};

#ifdef INJECTED
/* unknown, so every stack is read through the kernel */
static const uintptr_t stack_low, stack_top;
#else
static THREAD_LOCAL uintptr_t stack_low;
static THREAD_LOCAL uintptr_t stack_top;

void stack_copy_set_bounds(uintptr_t low, uintptr_t top)
{
    stack_low = low;
    stack_top = top;
}

/*
 * cgo runs C code on the thread's own stack. runtime.asmcgocall saves two words there: how much of
 * the goroutine's stack is in use, and the g pointer. We scan for such a pair without unwinding, so
 * we may find a stale one. The recorder, which does unwind, uses the copy only if the pair is in
 * asmcgocall's frame.
 */
enum {
    GOROUTINE_STACK_COPY = 32 << 10,
    LARGEST_GOROUTINE_STACK = 1 << 30,
    MOST_CANDIDATES = 16, /* each costs a system call */
};

/* Every program that uses cgo exports it. */
extern void cgo_top_of_stack(void) __asm__("_cgo_topofstack")
    __attribute__((weak, visibility("default")));

/* The start of Go's `g`. cgo's own C code relies on the first two fields. */
struct goroutine_head {
    uint64_t stack_low;
    uint64_t stack_top;
    uint64_t guards_panic_defer_thread[5];
    uint64_t saved_sp;
};

static size_t goroutine_copy_room(void)
{
    return cgo_top_of_stack ? GOROUTINE_STACK_COPY + sizeof(struct goroutine_copy) : 0;
}

/* The goroutine's saved stack pointer; 0 unless this is a runtime.g with `depth` bytes in use. */
static uint64_t saved_stack_pointer(uint64_t goroutine, uint64_t depth)
{
    struct goroutine_head head = {0};
    if (machine_read_safely(&head, goroutine, sizeof head) != sizeof head ||
        head.stack_top <= head.stack_low || depth > head.stack_top - head.stack_low)
        return 0;
    return head.saved_sp == head.stack_top - depth ? head.saved_sp : 0;
}

static bool may_be_link(uint64_t depth, uint64_t goroutine)
{
    return depth && depth < LARGEST_GOROUTINE_STACK && goroutine > UINT32_MAX &&
           goroutine < UINT64_C(1) << 48 && (depth | goroutine) % sizeof(uint64_t) == 0;
}

/* `copy` has the thread's stack from its red zone to its top. Returns how much was put after it. */
static size_t goroutine_copy_append(void *copy, uintptr_t address, size_t size)
{
    if (!cgo_top_of_stack || (address | size) % sizeof(uint64_t))
        return 0;
    const uint64_t *words = copy;
    char *end = (char *)copy + size;
    int candidates = 0;
    /* The red zone has only what earlier calls have left. */
    for (size_t i = RED_ZONE_SIZE / sizeof *words;
         i + 1 < size / sizeof *words && candidates < MOST_CANDIDATES; i++) {
        uint64_t goroutine = words[i + MACHINE_CGO_GOROUTINE_WORD];
        uint64_t depth = words[i + 1 - MACHINE_CGO_GOROUTINE_WORD];
        if (!may_be_link(depth, goroutine) || goroutine - address < size)
            continue;
        candidates++;
        uint64_t sp = saved_stack_pointer(goroutine, depth);
        if (!sp)
            continue;
        size_t copied = machine_read_safely(
            end, sp, depth < GOROUTINE_STACK_COPY ? depth : GOROUTINE_STACK_COPY);
        uint64_t link = address + i * sizeof *words;
        *(struct goroutine_copy *)(end + copied) = (struct goroutine_copy){
            .sp = sp, .size = copied, .link = link, .check = GOROUTINE_COPY_CHECK ^ link};
        return copied + sizeof(struct goroutine_copy);
    }
    return 0;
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
#ifndef INJECTED
    size += is_own_stack(sp) ? goroutine_copy_room() : 0;
#endif
    size = size < MAX_STACK_COPY ? size : MAX_STACK_COPY;
    size_t python_room = python_copy_room();
    char *record =
        ring_writer_reserve(writer, record_size + wire_aligned(size) + python_room, when_full);
    if (!record && size + python_room > CROWDED_STACK_COPY) {
        size = size < CROWDED_STACK_COPY ? size : CROWDED_STACK_COPY;
        python_room = 0;
        record = ring_writer_reserve(writer, record_size + size, DROP_WHEN_FULL);
    }
    if (!record)
        return NULL;
    struct wire_stack *stack = (struct wire_stack *)(record + record_size) - 1;
    stack->size = (uint32_t)size;
    stack->flags = python_room ? STACK_HAS_PYTHON : 0;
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
#ifndef INJECTED
        if (stack->size > size && stack->size - size >= goroutine_copy_room())
            size += goroutine_copy_append(stack + 1, address, size);
#endif
    } else {
        size = machine_read_safely(stack + 1, address, size);
    }
    stack->address = address;
    stack->size = (uint32_t)size;
    bool has_python_room = stack->flags;
    stack->flags = host_modules_are_stale() ? STACK_MODULES_STALE : 0;
    stack->event_position = event_ring_stream() ? event_ring.head : 0;
    if (!has_python_room)
        return size;
    size = wire_aligned(size);
    return size + python_copy_append(stack, (char *)(stack + 1) + size);
}
