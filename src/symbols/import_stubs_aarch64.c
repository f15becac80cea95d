#include "symbols/encoding_aarch64.h"
#include "symbols/import_stubs.h"

enum {
    LONGEST_STUB = 24
};

/* "[bti c] adrp; ldr; add; [autia1716] br" */
struct import_stub import_stub_at(const struct elf_file *file, const GElf_Shdr *section,
                                  uint64_t address)
{
    (void)section;
    uint64_t page =
        address + (a64_marks_branch_target(a64_at(file, address)) ? INSTRUCTION_SIZE : 0);
    if (file->header.e_machine == EM_AARCH64 && a64_takes_page(a64_at(file, page)))
        for (uint64_t at = page; at - address < LONGEST_STUB; at += INSTRUCTION_SIZE)
            if (a64_flow_of(a64_at(file, at)) == A64_JUMPS_BY_REGISTER)
                return (struct import_stub){.slot = a64_slot_of_branch(file, at),
                                            .size = at + INSTRUCTION_SIZE - address};
    return (struct import_stub){.size = INSTRUCTION_SIZE};
}
