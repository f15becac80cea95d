#include "patch/entrances_sweep.h"

/* Any change of the stack pointer but by a constant, or back to the frame pointer. */
static bool may_resize_frame(uint32_t word)
{
    bool has_register_amount = (word & 0xbfe00000) == 0x8b200000;
    bool masks = word >> 23 == 0x124;
    bool has_constant_amount = (word & 0xbf800000) == 0x91000000;
    unsigned source = a64_base_register(word);
    return a64_first_register(word) == ENCODED_SP &&
           (has_register_amount || masks ||
            (has_constant_amount && source != ENCODED_SP && source != REGISTER_FP));
}

void machine_sweep_range(struct sweep *sweep, uint64_t start, uint64_t end)
{
    /* An adrp may be far from its add, on any side, so each page goes with each low part. */
    AUTO_VECTOR u64_vector pages = {0};
    AUTO_VECTOR u64_vector low_parts = {0};
    struct entrance entrance = {.source = sweep->function.start, .length = INSTRUCTION_SIZE};
    for (uint64_t at = start + -start % INSTRUCTION_SIZE; at < end; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(sweep->file, at);
        enum a64_flow flow = a64_flow_of(word);
        uint64_t target = a64_target(word, at);
        entrance.site = at;
        entrance.kind = ENTRANCE_POINTER;
        if (a64_takes_address(word))
            sweep_add(sweep, a64_taken_address(word, at), entrance);
        if (a64_takes_page(word) && sweep->function.start &&
            a64_taken_address(word, at) < vector_last(&sweep->functions).end)
            vector_push(&pages, a64_taken_address(word, at));
        else if (a64_adds_constant(word) && a64_base_register(word) < REGISTER_FP)
            vector_push(&low_parts, a64_added_constant(word));
        entrance.kind = flow == A64_CALLS ? ENTRANCE_CALL : ENTRANCE_JUMP;
        if (target &&
            (flow == A64_CALLS || target < sweep->function.start || target >= sweep->function.end))
            sweep_add(sweep, target, entrance);
        if (sweep->function.start && may_resize_frame(word))
            map_insert(&sweep->entrances->resizing, sweep->function.start);
        /* A call that ends a function does not return. */
        if (word != INSTRUCTION_NO_OPERATION)
            sweep->running_on =
                flow == A64_GOES_ON || flow == A64_BRANCHES ? entrance : (struct entrance){0};
    }
    entrance.kind = ENTRANCE_POINTER;
    vector_each (page, &pages)
        vector_each (low_part, &low_parts)
            sweep_add(sweep, *page + *low_part, entrance);
}
