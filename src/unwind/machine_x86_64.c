#include "unwind/machine.h"

#include "wire/calls.h"

enum {
    DIRECT_CALL = 0xe8,
    DIRECT_CALL_SIZE = 5,
    INDIRECT_GROUP = 0xff
};

bool machine_runs(const struct elf_file *file)
{
    return file->header.e_machine == EM_X86_64 && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

uint64_t machine_call_target(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address - DIRECT_CALL_SIZE);
    return cursor_u8(&code) == DIRECT_CALL ? address + (uint64_t)(int32_t)cursor_u32(&code) : 0;
}

uint64_t machine_call_slot(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address - sizeof(uint16_t) - sizeof(uint32_t));
    return cursor_u16(&code) == (0x15 << 8 | INDIRECT_GROUP)
               ? address + (uint64_t)(int32_t)cursor_u32(&code)
               : 0;
}

bool machine_follows_call(const struct elf_file *file, uint64_t address)
{
    /* The lengths that an indirect call can have, prefixes aside. */
    static const unsigned lengths[] = {2, 3, 4, 6, 7};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct cursor code = elf_file_at(file, address - lengths[i]);
        if (cursor_u8(&code) == INDIRECT_GROUP && (cursor_u8(&code) & 0x38) == 0x10)
            return true;
    }
    return machine_call_target(file, address) != 0;
}

bool machine_is_table_jump(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address);
    return cursor_u16(&code) == (0x25 << 8 | INDIRECT_GROUP);
}

uint64_t machine_return_stub_slot(const struct elf_file *file, uint64_t stub)
{
    uint64_t after_push = stub + RETURN_STUB_RETURN + 6;
    struct cursor displacement = elf_file_at(file, after_push - sizeof(uint32_t));
    return after_push + cursor_u32(&displacement);
}

bool machine_left_system_call(const uint64_t registers[REGISTER_COUNT])
{
    /* The syscall instruction leaves its return address in rcx. */
    return registers[REGISTER_RCX] == registers[REGISTER_PC];
}
