#include "runtime/calls/assembly_x86_64.h"
#include "wire/injection.h"

// clang-format off
/*
 * Stopping a thread cuts its blocking write short, so it does the rest here. On the stack, below
 * the red zone: the bytes done so far, the buffer and size that it was given, and where it was.
 */
__asm__(BEGIN_EXPORTED(FINISH_TRANSFER_SYMBOL)
        ".cfi_signal_frame; .cfi_def_cfa_offset 160; .cfi_offset rip, -136\n"
        "syscall; movq %rax, %rcx; testq %rax, %rax; jns 1f; xorl %ecx, %ecx\n"
        "1:" POP(rax) "addq %rcx, %rax\n"
        POP(rsi) POP(rdx)
        "ret $128\n"
        END(FINISH_TRANSFER_SYMBOL));
// clang-format on
