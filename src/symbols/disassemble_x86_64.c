#include <Zydis/Zydis.h>

#include "symbols/disassemble.h"

bool disassemble(const struct elf_file *file, uint64_t address, bool intel_syntax,
                 struct instruction *instruction)
{
    struct cursor code = elf_file_at(file, address);
    if (code.failed || file->header.e_machine != EM_X86_64)
        return false;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    *instruction = (struct instruction){.size = 1, .text = "(bad)"};
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code.at, cursor_left(&code), &decoded, operands)))
        return true;

    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter,
                       intel_syntax ? ZYDIS_FORMATTER_STYLE_INTEL : ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    static const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    for (size_t i = 0; i < COUNT_OF(paddings); i++)
        ZydisFormatterSetProperty(&formatter, paddings[i], ZYDIS_PADDING_DISABLED);
    instruction->size = decoded.length;
    ZyanU64 place;
    if (decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && decoded.operand_count_visible &&
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded, operands, address, &place)))
        *(operands->type == ZYDIS_OPERAND_TYPE_MEMORY ? &instruction->target_slot
                                                      : &instruction->target) = place;
    ZydisFormatterFormatInstruction(&formatter, &decoded, operands, decoded.operand_count_visible,
                                    instruction->text, sizeof instruction->text, address, NULL);
    return true;
}
