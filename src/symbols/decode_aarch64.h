/* Decodes any A64 instruction, with Capstone. */
#pragma once

#include <capstone/capstone.h>
#include <stdbool.h>

struct a64_decoded {
    cs_insn instruction; /* its `detail` points at the next member */
    cs_detail detail;
};

/* False if this Capstone does not know it. */
bool a64_decode(uint32_t word, uint64_t address, struct a64_decoded *decoded);
