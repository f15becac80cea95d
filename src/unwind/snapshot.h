/* A stopped thread, as either sampler copies it. */
#pragma once

#include <string.h>
#include <sys/types.h>

#include "base/map.h"
#include "wire/registers.h"

struct registers {
    uint64_t values[REGISTER_COUNT];
    register_set known;
};

/* What a process has reported about its hooks. Without it we read its memory, if it still lives. */
struct hook_places {
    struct map return_addresses; /* by the number of the return stub */
    struct map thunks;           /* where they are, by the bias of the module that they are for */
};

struct snapshot {
    struct registers registers;
    uint64_t stack_address;
    const uint8_t *stack;
    size_t stack_size;
    bool ends_early; /* the sampler would have copied more, but met a page that was not there */
    /* Optional: the return addresses found by following frame pointers, across stacks. */
    const uint64_t *chain;
    size_t chain_length;
    const struct hook_places *hooks; /* or NULL */
    const struct jit_guide *jit;     /* NULL: a walk ends at code that no file holds */
    pid_t pid;                       /* whose memory says what `hooks` does not */
    bool is_at_call; /* the program counter is a return address, not an interrupted instruction */
};

static inline bool snapshot_read(const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - snapshot->stack_address;
    if (snapshot->stack_size < sizeof *word || offset > snapshot->stack_size - sizeof *word)
        return false;
    memcpy(word, snapshot->stack + offset, sizeof *word);
    return true;
}

static inline bool register_read(const struct registers *registers, uint64_t number,
                                 uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void register_write(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= REGISTER_BIT(number);
}
