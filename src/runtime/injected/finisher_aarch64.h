/*
 * The processor's part in finisher.c. Include it once.
 *
 * To tell whether a signal handler runs as a thread resumes, the recorder has it make a ppoll of
 * nothing with no time to wait, "the question", which then fails with EINTR.
 */
#pragma once

#include "runtime/calls/assembly.h"
#include "runtime/injected/finisher_parts.h"

/*
 * After a pause, the recorder puts the result plus one in x9, and sends the thread to the question.
 * x10 points at its timeout.
 */
FINISHER struct outcome blocking_call(long number, const uint64_t arguments[6])
{
    uint64_t no_time[2] = {0};
    register uint64_t x0 __asm__("x0") = arguments[0];
    register uint64_t x1 __asm__("x1") = arguments[1];
    register uint64_t x2 __asm__("x2") = arguments[2];
    register uint64_t x3 __asm__("x3") = arguments[3];
    register uint64_t x4 __asm__("x4") = arguments[4];
    register uint64_t x5 __asm__("x5") = arguments[5];
    register long x8 __asm__("x8") = number;
    register long moved __asm__("x9") = 0;
    register uint64_t *x10 __asm__("x10") = no_time;
    __asm__ volatile("svc #0; .byte " EXPAND_AND_QUOTE(FINISHER_MARKER) "; b 1f; svc #0; 1:"
                     : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(x8), "+r"(moved)
                     : "r"(x4), "r"(x5), "r"(x10)
                     : "memory");
    return (struct outcome){.result = moved ? moved - 1 : (long)x0,
                            .was_paused = moved,
                            .was_handled = moved && (long)x0 < 0};
}

_Static_assert(offsetof(struct cut_call, magic) == 80, "the stub below has this offset");

// clang-format off
/*
 * The entry point, which begins with the question. No instruction can jump back without a register
 * to hold the address, and the caller may need them all. So the recorder has written a signal frame
 * at the stack pointer, with the cut_call in place of its siginfo, and this leaves by rt_sigreturn.
 * x0 is at 312 in that frame, and the signal mask at 168. libgcc and LLVM disagree on the number
 * of the pc, so the unwind table passes it in a scratch register. The `nop` keeps the last two
 * instructions from being those by which unwinders know a real signal frame.
 */
__asm__(".pushsection " FINISHER_SECTION ", \"ax\", @progbits; .p2align 2\n"
        FUNCTION(FINISHER_SYMBOL)
        ".cfi_startproc; .cfi_signal_frame; .cfi_return_column x15\n"
        ".cfi_offset x15, 312 + 8 * 32\n"
        ".irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
        ".cfi_offset \\number, 312 + 8 * \\number\n"
        ".endr\n"
        "svc #0; mov x1, x0; mov x0, sp; bl finish\n"
        "str x0, [sp, #312]\n"
        "mov x1, #0; add x2, sp, #168; mov x3, #8; mov x8, #135; svc #0\n" /* rt_sigprocmask */
        "str xzr, [sp, #80]; mov x8, #139; nop; svc #0\n"
        END(FINISHER_SYMBOL));
// clang-format on
