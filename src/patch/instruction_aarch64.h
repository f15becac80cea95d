/* What hooking needs to know of an instruction, beyond symbols/encoding_aarch64.h. */
#pragma once

#include "symbols/encoding_aarch64.h"

/* Decoding is cheap enough here that nothing is remembered. */
struct instruction_reader {
    char unused;
};

static inline void instruction_reader_deinit(struct instruction_reader *reader)
{
    (void)reader;
}

/* How a Go function begins to check its stack: ldr x16, [x28, #16], or #24 on the system stack. */
static inline bool a64_loads_stack_guard(uint32_t word)
{
    return (word & ~0x400U) == 0xf9400b90;
}
