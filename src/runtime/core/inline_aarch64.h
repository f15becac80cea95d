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

/* Call machine_system_call instead, which heeds the program's seccomp filter. */
static inline long machine_enter_kernel(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}
