/* The memory that a walk can read. */
#include "unwind/walk.h"

#include "wire/calls.h"

enum {
    /* No frame is this large, so such an address is on another stack. */
    LARGEST_FRAME = 4 << 20
};

bool walk_read(struct walk *walk, uint64_t address, uint64_t *word)
{
    const struct snapshot *snapshot = walk->snapshot;
    if (snapshot_read(snapshot, address, word) || snapshot_read(&walk->mirror, address, word))
        return true;
    if (address - snapshot->stack_address > snapshot->stack_size + LARGEST_FRAME)
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    return walk_stop(walk, snapshot->ends_early ? TRUNCATED_UNTOUCHED_PAGE : TRUNCATED_PAST_COPY);
}

bool walk_enter_mirror(struct walk *walk)
{
    const struct snapshot *snapshot = walk->snapshot;
    struct cursor copy = cursor_from(cursor_over(snapshot->stack, snapshot->stack_size),
                                     walk->registers.values[REGISTER_SP] + SAVED_STATE_SIZE -
                                         snapshot->stack_address);
    struct stack_mirror header;
    cursor_copy(&copy, &header, sizeof header);
    if (copy.failed || header.check != (STACK_MIRROR_CHECK ^ header.address))
        return false;
    walk->mirror = (struct snapshot){.stack_address = header.address,
                                     .stack = copy.at,
                                     .stack_size = LESSER(header.size, cursor_left(&copy))};
    return true;
}
