#include "capture/collect/outer_stack.h"

#include <sys/uio.h>

#include "unwind/go_frames.h"

enum {
    FIRST_READ = 32 << 10,
    GROWTH = 8,
    LARGEST_READ = 16 << 20,
    TOUCHED_PAGES_ABOVE = 16,
    TOUCHED_PAGES_BELOW = 32,
};

bool outer_stack_add(struct outer_stack *stack, const code_frame_vector *frames,
                     const struct unwind_trail *trail)
{
    bool has_extents = trail->extents.count == frames->count;
    for (size_t i = has_extents ? 0 : frames->count - 1; i < frames->count; i++) {
        struct frame_extent extent = has_extents ? trail->extents.items[i] : trail->last;
        if (stack->frames.count && extent.sp < vector_last(&stack->frames).extent.sp)
            return false;
        vector_push(&stack->frames, {.extent = extent, .code = frames->items[i]});
        module_retain(frames->items[i].module);
    }
    return true;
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

bool outer_stack_read_rest(struct outer_stack *stack, const struct process *process,
                           const struct unwind_trail *from, size_t *size, struct buffer *scratch)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    struct unwind_trail trail = {.keeps_extents = true};
    enum truncation truncation = TRUNCATED_PAST_COPY;
    for (size_t tried = GREATER(*size, FIRST_READ);
         truncation == TRUNCATED_PAST_COPY && tried <= LARGEST_READ; tried *= GROWTH) {
        struct snapshot memory = read_memory(process, from, tried, scratch);
        frames.count = trail.extents.count = 0;
        truncation = unwind_with_trail(&process->kernel_view, &memory, &frames, &trail);
        *size = truncation ? *size : tried;
    }
    /* The walk began with that frame. */
    module_release(stack->frames.items[--stack->frames.count].code.module);
    bool is_whole = !truncation && trail.extents.count == frames.count &&
                    outer_stack_add(stack, &frames, &trail);
    vector_free(&trail.extents);
    return is_whole;
}

struct outer_stack outer_stack_copy(const struct outer_stack *stack)
{
    struct outer_stack copy = {0};
    vector_append(&copy.frames, stack->frames.items, stack->frames.count);
    vector_each (frame, &copy.frames)
        module_retain(frame->code.module);
    return copy;
}

struct outer_frame *outer_stack_find(const struct outer_stack *stack, uint64_t cfa)
{
    size_t inner = vector_upper_bound(&stack->frames, extent.sp, cfa - 1);
    struct outer_frame *frame =
        inner && inner < stack->frames.count ? &stack->frames.items[inner - 1] : NULL;
    return frame && frame->extent.cfa == cfa ? frame : NULL;
}

uint32_t outer_stack_add_callers(struct outer_stack *stack, struct outer_frame *frame,
                                 struct batch *batch)
{
    const struct outer_frame *root = &vector_last(&stack->frames);
    struct outer_frame *known = frame + 1;
    while (known <= root && !known->id)
        known++;
    uint32_t id = known <= root ? known->id : 0;
    while (--known > frame) {
        if (!go_frame_is_elided(known->code, known == root))
            id = batch_add_frame(batch, id, known->code);
        known->id = id;
    }
    return id;
}

void outer_stack_forget_ids(struct outer_stack *stack)
{
    vector_each (frame, &stack->frames)
        frame->id = 0;
}

void outer_stack_deinit(struct outer_stack *stack)
{
    vector_each (frame, &stack->frames)
        module_release(frame->code.module);
    vector_free(&stack->frames);
}

/* Reading an untouched page maps the shared page of zeroes there, which takes no memory. */
void outer_stack_touch(pid_t pid, uint64_t sp, struct buffer *scratch)
{
    struct iovec above[TOUCHED_PAGES_ABOVE], below[TOUCHED_PAGES_BELOW];
    for (size_t i = 0; i < TOUCHED_PAGES_ABOVE; i++)
        above[i] = (struct iovec){(void *)(sp + (i + 1) * page_size()), 1};
    for (size_t i = 0; i < TOUCHED_PAGES_BELOW; i++)
        below[i] = (struct iovec){(void *)(sp - (i + 1) * page_size()), 1};
    vector_reserve(scratch, TOUCHED_PAGES_BELOW);
    struct iovec bytes = {scratch->items, TOUCHED_PAGES_BELOW};
    process_vm_readv(pid, &bytes, 1, above, TOUCHED_PAGES_ABOVE, 0);
    process_vm_readv(pid, &bytes, 1, below, TOUCHED_PAGES_BELOW, 0);
}
