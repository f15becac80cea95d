#include "symbols/import_stubs.h"

enum {
    USUAL_STUB_SIZE = 16
};

/* The table slot that a stub of the form "[endbr64] [bnd] jmp *slot(%rip)" jumps through, or 0. */
static uint64_t slot_of_stub(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address);
    const uint8_t *start = code.at;
    if (text_starts_with(cursor_text(code), "\xf3\x0f\x1e\xfa"))
        cursor_take(&code, 4);
    if (text_starts_with(cursor_text(code), "\xf2"))
        cursor_take(&code, 1);
    if (cursor_u16(&code) != 0x25ff)
        return 0;
    int32_t displacement = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : address + (uint64_t)(code.at - start + displacement);
}

struct import_stub import_stub_at(const struct elf_file *file, const GElf_Shdr *section,
                                  uint64_t address)
{
    return (struct import_stub){
        .slot = file->header.e_machine == EM_X86_64 ? slot_of_stub(file, address) : 0,
        .size = section->sh_entsize == 8 ? 8 : USUAL_STUB_SIZE};
}
