/* What hooking needs to know of an instruction. */
#pragma once

#include <Zydis/Zydis.h>

#include "symbols/elf_file.h"

enum flow {
    FLOW_ON,
    FLOW_CALL,
    FLOW_BRANCH, /* on a condition */
    FLOW_JUMP,
    FLOW_STOP, /* a return or a trap */
};

struct instruction_facts {
    ZydisDecodedInstruction decoded;
    uint64_t end;
    enum flow flow;
    bool has_target;     /* it is a direct call, branch or jump */
    bool is_pc_relative; /* its memory operand is */
    uint64_t target;     /* of either */
};

static inline ZydisDecoder instruction_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return decoder;
}

static inline bool instruction_has_memory_operand(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.mod != 3;
}

/* Whether its memory operand is the stack pointer and a displacement, and perhaps an index. */
static inline bool instruction_addresses_stack(const ZydisDecodedInstruction *decoded)
{
    return instruction_has_memory_operand(decoded) && decoded->raw.modrm.rm == 4 &&
           decoded->raw.sib.base == 4 && !decoded->raw.rex.B;
}

static inline enum flow instruction_flow(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_STOP;
    default:
        return decoded->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_ON;
    }
}

/* False if the bytes, which are at `address`, are no instruction. */
static inline bool instruction_read(const ZydisDecoder *decoder, struct cursor code,
                                    uint64_t address, struct instruction_facts *facts)
{
    ZydisDecodedInstruction *decoded = &facts->decoded;
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(decoder, NULL, code.at, cursor_left(&code), decoded)))
        return false;
    facts->end = address + decoded->length;
    facts->flow = instruction_flow(decoded);
    facts->has_target = decoded->raw.imm[0].is_relative;
    facts->is_pc_relative = instruction_has_memory_operand(decoded) &&
                            decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == 5;
    facts->target = facts->end + (uint64_t)(facts->has_target ? decoded->raw.imm[0].value.s
                                                              : decoded->raw.disp.value);
    return true;
}
