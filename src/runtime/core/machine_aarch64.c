#include "runtime/core/machine.h"

/* The kernel returns through the vDSO. */
void machine_complete_action(struct kernel_action *action)
{
    (void)action;
}

/* x0 to x30, sp and pc follow each other there, as they do in DWARF's numbering. */
void machine_read_context(const ucontext_t *context, uint64_t registers[REGISTER_COUNT])
{
    machine_copy(registers, (const char *)&context->uc_mcontext + offsetof(mcontext_t, regs),
                 REGISTER_COUNT * sizeof *registers);
}

static uint32_t instruction_at(uint64_t address)
{
    uint32_t instruction = 0;
    machine_read_safely(&instruction, address, sizeof instruction);
    return instruction;
}

const ucontext_t *machine_context_at_handler(const uint64_t registers[REGISTER_COUNT], int *signal)
{
    *signal = (int)registers[0];
    /* The frame pointer points at a record that the kernel has put above its frame. */
    return registers[0] - 1 < _NSIG &&
                   registers[REGISTER_FP] - registers[REGISTER_SP] >= sizeof(ucontext_t) &&
                   instruction_at(registers[REGISTER_LINK]) == INSTRUCTION_CHOOSE_SIGRETURN
               ? (const ucontext_t *)(registers[REGISTER_SP] + sizeof(siginfo_t))
               : NULL;
}

bool machine_left_system_call(const uint64_t registers[REGISTER_COUNT])
{
    return instruction_at(registers[REGISTER_PC] - sizeof(uint32_t)) == INSTRUCTION_SYSTEM_CALL;
}

__asm__(".pushsection .text; .p2align 2\n"
        ".globl machine_read_registers\n"
        ".hidden machine_read_registers\n"
        ".type machine_read_registers, %function\n"
        "machine_read_registers: .cfi_startproc\n"
        "stp x19, x20, [x0, #19*8]; stp x21, x22, [x0, #21*8]; stp x23, x24, [x0, #23*8]\n"
        "stp x25, x26, [x0, #25*8]; stp x27, x28, [x0, #27*8]; str x29, [x0, #29*8]\n"
        "mov x1, sp; stp x1, x30, [x0, #31*8]\n"
        "ret; .cfi_endproc\n"
        ".size machine_read_registers, . - machine_read_registers\n"
        ".popsection");

/* Volatile, or the compiler would call memcpy, or use vector registers that may be live. */
void machine_copy(void *destination, const void *source, size_t size)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    volatile char *to = destination;
    const char *from = source;
    for (; size >= sizeof(word); size -= sizeof(word), to += sizeof(word), from += sizeof(word))
        *(volatile word *)to = *(const word *)from;
    while (size--)
        *to++ = *from++;
}

#ifdef PRELOADED
bool machine_redirect_empty_function(void *function, void (*replacement)(void))
{
    uint32_t *code = function;
    code += *code == INSTRUCTION_CALL_TARGET;
    uintptr_t page = (uintptr_t)code & -machine_page_size();
    if (*code != INSTRUCTION_RETURN ||
        (uintptr_t)replacement - (uintptr_t)code + JUMP_REACH > 2 * (uintptr_t)JUMP_REACH ||
        SYSTEM_CALL(mprotect, page, SMALLEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    encode_jump((uint8_t *)code, (uintptr_t)code, (uintptr_t)replacement);
    __builtin___clear_cache((char *)code, (char *)(code + 1));
    SYSTEM_CALL(mprotect, page, SMALLEST_PAGE, PROT_READ | PROT_EXEC);
    return true;
}
#endif
