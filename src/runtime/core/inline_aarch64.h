/* The parts of machine.h that have to be inlined, as far as libdwell needs them. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>
#include <stdint.h>

/* The value of seccomp_data.arch on this processor. */
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64

/* It releases: a recorder that sees an event's word must see the words before it too. */
static inline bool machine_replace(uint64_t *word, uint64_t expected, uint64_t replacement)
{
    return __atomic_compare_exchange_n(word, &expected, replacement, false, __ATOMIC_RELEASE,
                                       __ATOMIC_RELAXED);
}

static inline void machine_prefetch_for_write(const uint64_t *word)
{
    __builtin_prefetch(word, 1);
}

/* Whether a relocation of this type fills a GOT entry with an imported symbol's address. */
static inline bool machine_relocation_imports(uint64_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
}
