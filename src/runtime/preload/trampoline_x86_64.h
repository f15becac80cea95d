/* Passes variable arguments on to another function, which C cannot. */
#pragma once

#define TRAMPOLINE_PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8\n"
#define TRAMPOLINE_POP(name) "pop %" #name "; .cfi_adjust_cfa_offset -8\n"

/*
 * Exports `name`, which calls `choose` and jumps to the function that it returns, with the stack
 * and the integer arguments as they came. Seven pushes leave the stack aligned for the call.
 */
// clang-format off
#define DEFINE_TRAMPOLINE(name, choose) \
    __asm__(".pushsection .text\n" \
            ".globl " #name "; .type " #name ", @function\n" \
            #name ": .cfi_startproc; endbr64\n" \
            TRAMPOLINE_PUSH(rdi) TRAMPOLINE_PUSH(rsi) TRAMPOLINE_PUSH(rdx) TRAMPOLINE_PUSH(rcx) \
            TRAMPOLINE_PUSH(r8) TRAMPOLINE_PUSH(r9) TRAMPOLINE_PUSH(rax) \
            "call " #choose "; mov %rax, %r11\n" \
            TRAMPOLINE_POP(rax) TRAMPOLINE_POP(r9) TRAMPOLINE_POP(r8) TRAMPOLINE_POP(rcx) \
            TRAMPOLINE_POP(rdx) TRAMPOLINE_POP(rsi) TRAMPOLINE_POP(rdi) \
            "jmp *%r11\n" \
            ".cfi_endproc; .size " #name ", . - " #name "\n" \
            ".popsection")
// clang-format on
