/* The processor's part in finisher.c. Include it once. */
#pragma once

#include "runtime/calls/assembly_x86_64.h"
#include "runtime/injected/finisher_parts.h"

/*
 * After a pause, the recorder puts the result plus one in rbx, and arranges for rax to be negative
 * if a signal handler runs before the thread continues.
 */
FINISHER struct outcome blocking_call(long number, const uint64_t arguments[6])
{
    register uint64_t fourth __asm__("r10") = arguments[3];
    register uint64_t fifth __asm__("r8") = arguments[4];
    register uint64_t sixth __asm__("r9") = arguments[5];
    long moved = 0;
    __asm__ volatile("syscall; .byte " EXPAND_AND_QUOTE(FINISHER_MARKER)
                     : "+a"(number), "+b"(moved)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return (struct outcome){.result = moved ? moved - 1 : number,
                            .was_paused = moved,
                            .was_handled = moved && number < 0};
}

_Static_assert(sizeof(struct cut_call) == 96 && offsetof(struct cut_call, magic) == 80,
               "the stub below has these offsets");

// clang-format off
/*
 * The entry point. The recorder resumes the thread as if this first `syscall` had been interrupted,
 * so its result tells whether a signal handler has run. The stack pointer is at the cut_call, with
 * the red zone above it. The CFI marks a signal frame, as the saved pc is not a return address.
 */
__asm__(".pushsection " FINISHER_SECTION ", \"ax\", @progbits\n"
        FUNCTION(FINISHER_SYMBOL)
        ".cfi_startproc; .cfi_signal_frame; .cfi_def_cfa_offset 224; .cfi_offset rip, -136\n"
        "syscall; movq %rsp, %rdi; movq %rax, %rsi; call finish\n"
        POP(rdi) POP(rsi) POP(rdx) POP(r10) POP(r8) POP(r9)
        "movq $0, 32(%rsp); leaq 40(%rsp), %rsp; .cfi_adjust_cfa_offset -40\n"
        "ret $128\n"
        END(FINISHER_SYMBOL));
// clang-format on
