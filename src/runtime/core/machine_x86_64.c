#include "runtime/core/machine.h"

#include <string.h>
#include <sys/mman.h>

enum {
    KERNEL_SA_RESTORER = 0x04000000,
    FUNCTION_ALIGNMENT = 16
};

/* Unwinders know a signal frame by exactly these bytes, with no unwind entry just before them. */
void machine_return_from_signal(void);
__asm__(".pushsection .text\n"
        "nop\n"
        ".type machine_return_from_signal, @function\n"
        "machine_return_from_signal: movq $15, %rax; syscall\n"
        ".size machine_return_from_signal, . - machine_return_from_signal\n"
        ".popsection");

void machine_complete_action(struct kernel_action *action)
{
    action->flags |= KERNEL_SA_RESTORER;
    action->restorer = machine_return_from_signal;
}

void machine_read_context(const ucontext_t *context, uint64_t registers[REGISTER_COUNT])
{
    static const uint8_t places[REGISTER_COUNT] = SIGNAL_CONTEXT_PLACES;
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers[i] = (uint64_t)context->uc_mcontext.gregs[places[i]];
}

const ucontext_t *machine_context_at_handler(const uint64_t registers[REGISTER_COUNT], int *signal)
{
    *signal = (int)registers[REGISTER_RDI];
    return registers[REGISTER_RDX] == registers[REGISTER_SP] + CALL_PUSH_SIZE &&
                   !registers[REGISTER_RAX]
               ? (const ucontext_t *)registers[REGISTER_RDX]
               : NULL;
}

bool machine_left_system_call(const uint64_t registers[REGISTER_COUNT])
{
    /* The syscall instruction leaves its return address in rcx. */
    return registers[REGISTER_RCX] == registers[REGISTER_PC];
}

__asm__(".pushsection .text\n"
        ".globl machine_read_registers\n"
        ".hidden machine_read_registers\n"
        ".type machine_read_registers, @function\n"
        "machine_read_registers: .cfi_startproc\n"
        "movq %rbx, 3*8(%rdi); movq %rbp, 6*8(%rdi)\n"
        "movq %r12, 12*8(%rdi); movq %r13, 13*8(%rdi)\n"
        "movq %r14, 14*8(%rdi); movq %r15, 15*8(%rdi)\n"
        "leaq 8(%rsp), %rax; movq %rax, 7*8(%rdi)\n"
        "movq (%rsp), %rax; movq %rax, 16*8(%rdi)\n"
        "ret; .cfi_endproc\n"
        ".size machine_read_registers, . - machine_read_registers\n"
        ".popsection");

void machine_copy(void *destination, const void *source, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(destination), "+S"(source), "+c"(size) : : "memory");
}

static bool starts_padding(const uint8_t *code)
{
    return code[0] == 0x90 || code[0] == 0xcc || (code[0] == 0x0f && code[1] == 0x1f) ||
           (code[0] == 0x66 && (code[1] == 0x66 || code[1] == 0x2e || code[1] == 0x0f));
}

bool machine_redirect_empty_function(void *function, void (*replacement)(void))
{
    static const uint8_t branch_target_marker[] = {0xf3, 0x0f, 0x1e, 0xfa};
    uint8_t *code = function;
    if (memcmp(code, branch_target_marker, sizeof branch_target_marker) == 0)
        code += sizeof branch_target_marker;
    bool has_prefix = code[0] == 0xf3; /* older compilers write `rep ret` */
    intptr_t distance = (intptr_t)replacement - (intptr_t)(code + JUMP_SIZE);
    if ((uintptr_t)function % FUNCTION_ALIGNMENT || code[has_prefix] != 0xc3 ||
        !starts_padding(code + has_prefix + 1) || distance != (int32_t)distance)
        return false;

    uintptr_t page = (uintptr_t)code & -(uintptr_t)SESSION_PAGE;
    if (SYSTEM_CALL(mprotect, page, SESSION_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    /* The opcode goes last: until then the function still just returns. */
    *(volatile uint8_t *)code = 0xc3;
    machine_copy(code + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
    *(volatile uint8_t *)code = 0xe9;
    SYSTEM_CALL(mprotect, page, SESSION_PAGE, PROT_READ | PROT_EXEC);
    return true;
}
