#include "runtime/calls/machine.h"

#include <cpuid.h>

#include "runtime/calls/assembly_x86_64.h"

_Static_assert(RETURN_STUBS == 131072 && SAVED_STATE_SIZE == 4096 &&
                   sizeof(struct stack_mirror) == 24,
               "the assembler cannot see these");

// clang-format off
#define TRY_USUAL(function) \
    PUSH(rdi) "leaq 24(%rsp), %rdi; call " function "\n" POP(rdi) "testq %rax, %rax\n"
/*
 * Saves the caller-saved registers too: with -fipa-ra, a caller relies on those its callee spares.
 */
#define CALL_WITH_FRAME(function) \
    PUSH(r11) PUSH(r10) PUSH(r9) PUSH(r8) PUSH(rcx) PUSH(rdx) PUSH(rsi) PUSH(rdi) \
    "movq %rsp, %rdi; call " function "\n" \
    POP(rdi) POP(rsi) POP(rdx) POP(rcx) POP(r8) POP(r9) POP(r10) POP(r11)

/*
 * A thunk pushes the address of its displaced code and jumps here. For a call that is shown, this
 * pops the return address and jumps to a return stub, which calls the displaced code. Both jump
 * targets are read from just below the stack pointer: that is the red zone, which signals spare.
 */
__asm__(BEGIN("entry_stub")
        ".cfi_def_cfa_offset 16\n"
        PUSH(rax)
        TRY_USUAL("calls_enter_usual")
        "jz 2f\n"
        "1: movq %rax, -8(%rsp); .cfi_remember_state\n"
        POP(rax)
        "leaq 16(%rsp), %rsp; .cfi_def_cfa_offset 0\n"
        "jmp *-32(%rsp); .cfi_restore_state\n"
        "2:" CALL_WITH_FRAME("calls_enter")
        "testq %rax, %rax; jnz 1b\n"
        POP(rax)
        "leaq 8(%rsp), %rsp; .cfi_def_cfa_offset 8\n"
        "jmp *-8(%rsp)\n"
        END("entry_stub"));

__asm__(BEGIN("exit_stub")
        "leaq -8(%rsp), %rsp; .cfi_adjust_cfa_offset 8\n"
        PUSH(rax)
        TRY_USUAL("calls_return_usual")
        "jz 2f\n"
        "1: .cfi_remember_state\n"
        POP(rax)
        "leaq 8(%rsp), %rsp; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_restore_state\n"
        "2:" CALL_WITH_FRAME("calls_return")
        "jmp 1b\n"
        END("exit_stub"));

/*
 * The return stubs: see shadow.h. To an unwinder, a stub is a frame of size zero. libgcc tells
 * frames apart by their CFA, so the stub's is offset by 4, to differ from its neighbours'.
 */
__asm__(BEGIN("return_stubs")
        FUNCTION(RETURN_STUBS_SYMBOL)
        ".cfi_personality 0x1b, calls_unwind\n"
        /* CFA = rsp + 4, or rsp + 12 once the stub has pushed the return address. */
        ".cfi_escape 0x0f, 11, 0x77, 4, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22\n"
        /* The caller's rsp = CFA - 4. */
        ".cfi_escape 0x16, 7, 2, 0x34, 0x1c\n"
        /* The return address is in return_addresses, found by decoding the push's operand. */
        ".cfi_escape 0x10, 16, 13, 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 6, 0x12, 0x94, 4, 0x22, 0x23, 4\n"
        ".set stub_number, 0\n"
        ".rept 131072\n"
        "call *-16(%rsp)\n"
        "pushq return_addresses + 8 * stub_number(%rip)\n"
        ".byte 0xe9; .long exit_stub - . - 4; int3\n"
        ".set stub_number, stub_number + 1\n"
        ".endr\n"
        END("return_stubs"));

/* 0xe7: the x87, SSE, AVX and AVX-512 registers. */
__asm__(BEGIN("machine_run_on_stack")
        PUSH(rbp)
        ".cfi_offset rbp, -16\n"
        "movq %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "cmpq $0, 4096+16(%rdx); je 1f\n"
        "movq (%rsp), %rax; movq %rax, 4096+24(%rdx); movq 8(%rsp), %rax; movq %rax, 4096+32(%rdx)\n"
        "1: movq %rdx, %rsp; movl $0xe7, %eax; xorl %edx, %edx; xsave (%rsp)\n"
        "movq %rdi, %rax; movq %rsi, %rdi; call *%rax\n"
        "movl $0xe7, %eax; xorl %edx, %edx; xrstor (%rsp)\n"
        "leave; .cfi_def_cfa rsp, 8\n"
        "ret\n"
        END("machine_run_on_stack"));
// clang-format on

enum {
    USER_ADDRESS_BITS = 47,
    /* In words. */
    SAVED_ST0 = 4,
    SAVED_XMM0 = 20,
    JUMP_BUFFER_SP = 6,
    UNWIND_CONTEXT_CFA = 18,
};

bool machine_prepare_hooks(void)
{
    unsigned registers[4];
    return __get_cpuid(1, registers, registers + 1, registers + 2, registers + 3) &&
           registers[2] & bit_OSXSAVE;
}

void machine_read_floats(const void *saved, uint64_t *floats, int count, int words_each)
{
    for (int i = 0; i < count; i++)
        for (int word = 0; word < words_each; word++)
            floats[i * words_each + word] = ((const uint64_t *)saved)[SAVED_XMM0 + 2 * i + word];
}

void machine_read_result(const void *saved, struct captured_result *result)
{
    const uint64_t *words = saved;
    result->real = words[SAVED_XMM0];
    result->long_real[0] = words[SAVED_ST0];
    result->long_real[1] = words[SAVED_ST0 + 1];
}

/* glibc mangles the saved stack pointer with the pointer guard in TLS; musl does not. */
uint64_t machine_longjmp_target(const void *buffer)
{
    uint64_t value = ((const uint64_t *)buffer)[JUMP_BUFFER_SP];
    if (!(value >> USER_ADDRESS_BITS))
        return value;
    __asm__("rorq $17, %0; xorq %%fs:0x30, %0" : "+r"(value));
    return value;
}

uint64_t machine_context_target(const ucontext_t *context)
{
    return (uint64_t)context->uc_mcontext.gregs[REG_RSP];
}

uint64_t machine_unwinder_position(const void *context)
{
    return ((const uint64_t *)context)[UNWIND_CONTEXT_CFA];
}
