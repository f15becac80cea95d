/* The parts of machine.h that have to be inlined. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>

#include "wire/registers.h"

/* The value of seccomp_data.arch on this processor. */
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64

enum {
    MACHINE_SMALLEST_SIGNAL_STACK = 2 << 10,
    /* libc's record of a thread lies within so many bytes of the thread pointer. */
    MACHINE_THREAD_RECORD_REACH = 1 << 10,
    /* Its id is among the first so many words to equal it. */
    MACHINE_THREAD_ID_MATCHES = 1,
    /* Which of the two words that runtime.asmcgocall saves is the g pointer. */
    MACHINE_CGO_GOROUTINE_WORD = 1,
};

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

static inline void machine_prefetch_for_write(const uint64_t *word)
{
    __asm__("prefetchw (%0)" : : "r"(word));
}

static inline uintptr_t machine_stack_pointer(void)
{
    uintptr_t sp;
    __asm__ volatile("movq %%rsp, %0" : "=r"(sp));
    return sp;
}

/* In Go code, the address of the running runtime.g. `place` is its offset in TLS. */
static inline uint64_t machine_goroutine(int64_t place)
{
    uint64_t word;
    __asm__("movq %%fs:(%1), %0" : "=r"(word) : "r"(place));
    return word;
}

static inline uint64_t machine_thread_pointer(void)
{
    return machine_goroutine(0); /* that word points at itself */
}

/* The goroutine if `place` is a Go program's, and the thread pointer if it is 0. */
static inline uint64_t machine_thread_key(int64_t place)
{
    return machine_goroutine(place);
}

static inline uintptr_t machine_page_size(void)
{
    return SMALLEST_PAGE;
}

/* Whether CET's hardware shadow stack is on. On processors without it, rdssp is a no-op. */
static inline bool machine_checks_returns(void)
{
    uint64_t shadow_stack_pointer = 0;
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack_pointer));
    return shadow_stack_pointer;
}

/* Whether a relocation of this type fills a GOT entry with an imported symbol's address. */
static inline bool machine_relocation_imports(uint64_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}
