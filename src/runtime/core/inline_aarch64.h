/* The parts of machine.h that have to be inlined. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "runtime/core/weak_replace.h"

/* The value of seccomp_data.arch on this processor. */
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64

enum {
    MACHINE_SMALLEST_SIGNAL_STACK = 5 << 10,
    /* libc's record of a thread lies within so many bytes of the thread pointer: below it. */
    MACHINE_THREAD_RECORD_REACH = -2304,
    /* Its id is among the first so many words to equal it: the stack's sizes come before it. */
    MACHINE_THREAD_ID_MATCHES = 3,
    /* Which of the two words that runtime.asmcgocall saves is the g pointer. */
    MACHINE_CGO_GOROUTINE_WORD = 0,
};

static inline void machine_prefetch_for_write(const uint64_t *word)
{
    __builtin_prefetch(word, 1);
}

static inline uintptr_t machine_stack_pointer(void)
{
    uintptr_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return sp;
}

/* In Go code, the address of the running runtime.g. The injected library leaves x28 alone. */
static inline uint64_t machine_goroutine(int64_t place)
{
    (void)place;
    uint64_t goroutine;
    __asm__("mov %0, x28" : "=r"(goroutine));
    return goroutine;
}

static inline uint64_t machine_thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

/* The goroutine if `place` is a Go program's, and the thread pointer if it is 0. */
static inline uint64_t machine_thread_key(int64_t place)
{
    return place ? machine_goroutine(place) : machine_thread_pointer();
}

static inline uintptr_t machine_page_size(void)
{
    return (uintptr_t)getpagesize();
}

/* Whether the guarded control stack is on. On processors without it, chkfeat is a no-op. */
static inline bool machine_checks_returns(void)
{
    register uint64_t features_off __asm__("x16") = 1;
    __asm__ volatile("hint #40" : "+r"(features_off));
    return !features_off;
}

/* Whether a relocation of this type fills a GOT entry with an imported symbol's address. */
static inline bool machine_relocation_imports(uint64_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
}
