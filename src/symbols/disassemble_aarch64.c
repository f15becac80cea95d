#include <stdio.h>

#include "symbols/decode_aarch64.h"
#include "symbols/disassemble.h"
#include "symbols/encoding_aarch64.h"

bool disassemble(const struct elf_file *file, uint64_t address, bool intel_syntax,
                 struct instruction *instruction)
{
    (void)intel_syntax;
    if (elf_file_at(file, address).failed || file->header.e_machine != EM_AARCH64)
        return false;
    uint32_t word = a64_at(file, address);
    enum a64_flow flow = a64_flow_of(word);
    *instruction =
        (struct instruction){.size = INSTRUCTION_SIZE, .target = a64_target(word, address)};
    if (flow == A64_JUMPS_BY_REGISTER || flow == A64_CALLS_BY_REGISTER)
        instruction->target_slot = a64_slot_of_branch(file, address);
    struct a64_decoded decoded;
    const char *operands = decoded.instruction.op_str;
    if (a64_decode(word, address, &decoded))
        snprintf(instruction->text, sizeof instruction->text, "%s%s%.80s",
                 decoded.instruction.mnemonic, *operands ? " " : "", operands);
    else
        snprintf(instruction->text, sizeof instruction->text, ".inst 0x%08x", word);
    return true;
}
