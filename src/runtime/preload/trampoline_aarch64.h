/* Passes variable arguments on to another function, which C cannot. */
#pragma once

/*
 * Exports `name`, which calls `choose` and jumps to the function that it returns, with the stack
 * and the integer arguments as they came. A function's `bti c` accepts a jump through x16.
 */
// clang-format off
#define DEFINE_TRAMPOLINE(name, choose) \
    __asm__(".pushsection .text; .p2align 2\n" \
            ".globl " #name "; .type " #name ", %function\n" \
            #name ": .cfi_startproc\n" \
            "stp x29, x30, [sp, #-80]!; .cfi_def_cfa_offset 80; .cfi_offset x30, -72\n" \
            "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]\n" \
            "stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]\n" \
            "bl " #choose "; mov x16, x0\n" \
            "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]\n" \
            "ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]\n" \
            "ldp x29, x30, [sp], #80; .cfi_def_cfa_offset 0; .cfi_restore x30\n" \
            "br x16\n" \
            ".cfi_endproc; .size " #name ", . - " #name "\n" \
            ".popsection")
// clang-format on
