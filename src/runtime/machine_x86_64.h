/* The parts of machine.h that have to be inlined. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

/* Compares and swaps in one instruction: safe against this thread's signals, not other threads. */
static inline bool machine_replace(uint64_t *word, uint64_t expected, uint64_t replacement)
{
    bool was_expected;
    __asm__ volatile("cmpxchgq %3, %1"
                     : "=@ccz"(was_expected), "+m"(*word), "+a"(expected)
                     : "r"(replacement)
                     : "memory");
    return was_expected;
}

/* Whether a relocation of this type fills a module's table of imports. */
static inline bool machine_relocation_imports(uint64_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}
