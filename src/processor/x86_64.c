/* The table for x86-64. */
#include <asm/perf_regs.h>
#include <sys/ucontext.h>

#include "processor/processor.h"
#include "processor/ptrace_support.h"
#include "wire/calls.h"

enum {
    DIRECT_CALL = 0xe8,
    DIRECT_CALL_SIZE = 5,
    INDIRECT_GROUP = 0xff
};

static uint64_t call_target(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address - DIRECT_CALL_SIZE);
    return cursor_u8(&code) == DIRECT_CALL ? address + (uint64_t)(int32_t)cursor_u32(&code) : 0;
}

static uint64_t call_slot(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address - sizeof(uint16_t) - sizeof(uint32_t));
    return cursor_u16(&code) == (0x15 << 8 | INDIRECT_GROUP)
               ? address + (uint64_t)(int32_t)cursor_u32(&code)
               : 0;
}

static bool follows_call(const struct elf_file *file, uint64_t address)
{
    /* The lengths that an indirect call can have, prefixes aside. */
    static const unsigned lengths[] = {2, 3, 4, 6, 7};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct cursor code = elf_file_at(file, address - lengths[i]);
        if (cursor_u8(&code) == INDIRECT_GROUP && (cursor_u8(&code) & 0x38) == 0x10)
            return true;
    }
    return call_target(file, address) != 0;
}

static bool is_table_jump(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address);
    return cursor_u16(&code) == (0x25 << 8 | INDIRECT_GROUP);
}

static uint64_t return_stub_slot(const struct elf_file *file, uint64_t stub)
{
    uint64_t after_push = stub + RETURN_STUB_RETURN + 6;
    struct cursor displacement = elf_file_at(file, after_push - sizeof(uint32_t));
    return after_push + cursor_u32(&displacement);
}

/* Every libc has a table for its own. */
static bool is_bare_signal_return(const struct elf_file *file, uint64_t address)
{
    (void)file, (void)address;
    return false;
}

static size_t place_in_signal_frame(unsigned number)
{
    static const uint8_t places[REGISTER_COUNT] = SIGNAL_CONTEXT_PLACES;
    return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

static int code_protection(const struct elf_file *file)
{
    (void)file;
    return 0;
}

const struct processor processor_table = {
    .elf_machine = EM_X86_64,
    .elf_class = ELFCLASS64,
    .return_address_column = REGISTER_PC,
    .preserved_registers = 1 << REGISTER_RBX | 1 << REGISTER_FP | 0xf << REGISTER_R12,
    .follows_call = follows_call,
    .call_target = call_target,
    .is_table_jump = is_table_jump,
    .is_bare_signal_return = is_bare_signal_return,
    .place_in_signal_frame = place_in_signal_frame,
    .perf_registers.mask = ((UINT64_C(1) << (PERF_REG_X86_IP + 1)) - 1) | UINT64_C(0xff)
                                                                              << PERF_REG_X86_R8,
    .perf_registers.order = {REGISTER_RAX, REGISTER_RBX, REGISTER_RCX, REGISTER_RDX, REGISTER_RSI,
                             REGISTER_RDI, REGISTER_FP, REGISTER_SP, REGISTER_PC, REGISTER_R8,
                             REGISTER_R8 + 1, REGISTER_R8 + 2, REGISTER_R8 + 3, REGISTER_R8 + 4,
                             REGISTER_R8 + 5, REGISTER_R8 + 6, REGISTER_R8 + 7},
    .call_slot = call_slot,
    .go_vdso_register = REGISTER_R12,
    .go_goroutine_register = REGISTER_R14,
    .return_stub_slot = return_stub_slot,
    .code_protection = code_protection,
    .ptrace = &host_ptrace_support,
};
