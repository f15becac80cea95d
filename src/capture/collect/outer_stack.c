#include "capture/collect/outer_stack.h"

#include <limits.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "processor/processor.h"

enum {
    FIRST_READ = 16 << 10,
    LARGEST_READ = 16 << 20,
    /* Each skipped frame costs a range, and one system call takes only so many. */
    SKIPPED_FRAME = LARGEST_READ / IOV_MAX,
    /* A frame this large is told by its place alone, whichever of its calls it is in. */
    DISTINCTIVE_FRAME = 4096,
    TOUCHED_PAGES_ABOVE = 16,
    TOUCHED_PAGES_BELOW = 32,
};

struct outer_stack *outer_stack_retain(struct outer_stack *stack)
{
    stack->references++;
    return stack;
}

void outer_stack_release(struct outer_stack *stack)
{
    if (!stack || --stack->references)
        return;
    vector_each (frame, &stack->frames)
        module_release(frame->code.module);
    vector_free(&stack->frames);
    free(stack);
}

const struct outer_frame *outer_stack_find(const struct outer_stack *stack,
                                           struct frame_extent extent)
{
    size_t after = vector_upper_bound(&stack->frames, extent.sp, extent.sp);
    const struct outer_frame *frame = after ? &stack->frames.items[after - 1] : NULL;
    return frame && frame->extent.sp == extent.sp && frame->extent.cfa == extent.cfa &&
                   (frame->extent.pc == extent.pc || extent.cfa - extent.sp >= DISTINCTIVE_FRAME)
               ? frame
               : NULL;
}

/* It stops at the first page that the process itself could not read. */
static struct snapshot read_memory(const struct process *process, const struct unwind_trail *from,
                                   size_t size, struct buffer *scratch)
{
    vector_reserve(scratch, size);
    uint64_t start = from->last.sp;
    ssize_t read = process_vm_readv(process->pid, &(struct iovec){scratch->items, size}, 1,
                                    &(struct iovec){(void *)start, size}, 1, 0);
    return (struct snapshot){.registers = from->registers,
                             .stack_address = start,
                             .stack = (const uint8_t *)scratch->items,
                             .stack_size = (size_t)GREATER(read, 0),
                             .ends_early = read < (ssize_t)size,
                             .hooks = &process->hooks,
                             .pid = process->pid,
                             .is_at_call = !from->interrupted};
}

/* Each caller's return address lies just below its frame. */
static uint64_t return_slot(const struct outer_frame *caller)
{
    return caller->extent.sp - sizeof(uint64_t);
}

/* Much quicker than unwinding again: it compares return addresses, and skips large frames. */
static bool is_unchanged(const struct outer_stack *stack, pid_t pid, struct frame_extent from,
                         struct buffer *scratch)
{
    const struct outer_frame *first = outer_stack_find(stack, from);
    if (!first)
        return false;
    AUTO_VECTOR VECTOR(struct iovec) ranges = {0};
    AUTO_VECTOR u32_vector offsets = {0}; /* of each caller's return address in what is read */
    size_t size = 0;
    for (const struct outer_frame *caller = first + 1; caller <= &vector_last(&stack->frames);
         caller++) {
        uint64_t slot = return_slot(caller);
        if (!ranges.count || slot - return_slot(caller - 1) > SKIPPED_FRAME)
            vector_push(&ranges, {.iov_base = (void *)slot});
        struct iovec *range = &vector_last(&ranges);
        size_t length = slot + sizeof slot - (uintptr_t)range->iov_base;
        size += length - range->iov_len;
        range->iov_len = length;
        vector_push(&offsets, (uint32_t)(size - sizeof slot));
    }
    vector_reserve(scratch, size);
    struct iovec copy = {.iov_base = scratch->items, .iov_len = size};
    if (process_vm_readv(pid, &copy, 1, ranges.items, ranges.count, 0) != (ssize_t)size)
        return false;
    for (size_t i = 0; i < offsets.count; i++)
        if (memcmp(scratch->items + offsets.items[i], &first[i + 1].extent.pc, sizeof(uint64_t)) !=
            0)
            return false;
    return true;
}

struct outer_stack *outer_stack_new(const code_frame_vector *frames,
                                    const struct unwind_trail *trail)
{
    for (size_t i = 1; i < frames->count; i++)
        if (trail->extents.items[i].sp < trail->extents.items[i - 1].sp)
            return NULL;
    struct outer_stack *stack = outer_stack_retain(must_calloc(1, sizeof *stack));
    struct outer_frame *outer = vector_extend(&stack->frames, frames->count);
    uint64_t hash = 0;
    for (size_t i = frames->count; i--;) {
        outer[i] = (struct outer_frame){
            .extent = trail->extents.items[i], .code = frames->items[i], .callers_hash = hash};
        module_retain(outer[i].code.module);
        hash = hash_pair(hash, outer[i].extent.pc);
    }
    return stack;
}

static uint64_t target_of_call(const struct outer_frame *frame)
{
    return host_processor->call_target(&frame->code.module->file, frame->code.address + 1);
}

/* Whether the first caller that differs between the two is seen to call the same function. */
static bool has_same_callee(const struct outer_stack *stack, const struct outer_stack *earlier,
                            struct frame_extent from)
{
    const struct outer_frame *frame = stack->frames.items;
    const struct outer_frame *other = outer_stack_find(earlier, from);
    if (!other)
        return true; /* it is another part of the program, and contradicts nothing */
    while (++frame <= &vector_last(&stack->frames) && ++other <= &vector_last(&earlier->frames))
        if (frame->extent.pc != other->extent.pc)
            return frame->code.module == other->code.module && target_of_call(frame) &&
                   target_of_call(frame) == target_of_call(other);
    return true;
}

/*
 * Frames that have returned stay in memory. If the thread makes a short call from further out just
 * then, that call's return addresses can join them to callers that they never had. Such a state is
 * gone by the next read, where a real change of callers is not.
 */
static bool was_passing(const struct outer_reader *reader, const struct outer_stack *stack,
                        const struct process *process, const struct unwind_trail *from,
                        struct buffer *scratch)
{
    if (!reader->last || has_same_callee(stack, reader->last, from->last))
        return false;
    return is_unchanged(reader->last, process->pid, from->last, scratch);
}

struct outer_stack *outer_stack_read(struct outer_reader *reader, const struct process *process,
                                     const struct unwind_trail *from, struct buffer *scratch)
{
    if (reader->last && is_unchanged(reader->last, process->pid, from->last, scratch))
        return reader->last;
    AUTO_VECTOR code_frame_vector frames = {0};
    struct unwind_trail trail = {.keeps_extents = true};
    enum truncation truncation = TRUNCATED_PAST_COPY;
    for (size_t size = GREATER(reader->size, FIRST_READ);
         truncation == TRUNCATED_PAST_COPY && size <= LARGEST_READ; size *= 2) {
        struct snapshot memory = read_memory(process, from, size, scratch);
        frames.count = trail.extents.count = 0;
        truncation = unwind_with_trail(&process->kernel_view, &memory, &frames, &trail);
        reader->size = truncation ? reader->size : size;
    }
    struct outer_stack *stack = truncation ? NULL : outer_stack_new(&frames, &trail);
    vector_free(&trail.extents);
    if (stack && was_passing(reader, stack, process, from, scratch))
        outer_stack_release(TAKE(stack));
    if (stack) {
        outer_stack_release(reader->last);
        reader->last = stack;
    }
    return stack;
}

/* Reading an untouched page maps the shared page of zeroes there, which takes no memory. */
void outer_stack_touch(pid_t pid, uint64_t sp, struct buffer *scratch)
{
    struct iovec above[TOUCHED_PAGES_ABOVE], below[TOUCHED_PAGES_BELOW];
    for (size_t i = 0; i < TOUCHED_PAGES_ABOVE; i++)
        above[i] = (struct iovec){(void *)(sp + (i + 1) * PAGE_SIZE), 1};
    for (size_t i = 0; i < TOUCHED_PAGES_BELOW; i++)
        below[i] = (struct iovec){(void *)(sp - (i + 1) * PAGE_SIZE), 1};
    vector_reserve(scratch, TOUCHED_PAGES_BELOW);
    struct iovec bytes = {scratch->items, TOUCHED_PAGES_BELOW};
    process_vm_readv(pid, &bytes, 1, above, TOUCHED_PAGES_ABOVE, 0);
    process_vm_readv(pid, &bytes, 1, below, TOUCHED_PAGES_BELOW, 0);
}
