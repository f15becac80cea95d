#include "patch/instruction_x86_64.h"

#include <Zydis/Zydis.h>

enum {
    BYTE_VALUES = 256,
    /* Past it, data among the code is decoded each time and not remembered. */
    MAX_BRANCHES = 4 << 20,
    MODRM_REGISTER = 3,
    /* A branch is 0, the first branch of a node, or a shape's index above these and its length. */
    IS_SHAPE = 1 << 7,
    IS_DULL = 1 << 6,
    LENGTH_MASK = IS_DULL - 1,
    SHAPE_SHIFT = 8,
};

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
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

static void describe_operands(const ZydisDecodedInstructionRaw *raw,
                              struct instruction_shape *shape)
{
    uint8_t named = (uint8_t)(raw->rex.B << 3 | raw->modrm.rm);
    shape->modrm_offset = raw->modrm.offset;
    shape->first_register = (uint8_t)(raw->rex.R << 3 | raw->modrm.reg);
    if (raw->modrm.mod == MODRM_REGISTER) {
        shape->second_register = named;
    } else if (raw->modrm.rm == ENCODED_SP) {
        uint8_t index = (uint8_t)(raw->rex.X << 3 | raw->sib.index);
        if (raw->modrm.mod || raw->sib.base != ENCODED_FP)
            shape->base = (uint8_t)(raw->rex.B << 3 | raw->sib.base);
        shape->index = index == ENCODED_SP ? NO_REGISTER : index;
        shape->scale = (uint8_t)(1 << raw->sib.scale);
    } else if (!raw->modrm.mod && raw->modrm.rm == ENCODED_FP) {
        shape->is_pc_relative = true;
    } else {
        shape->base = named;
    }
}

static bool decode(struct cursor code, struct instruction_shape *shape)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.at, cursor_left(&code), &decoded)))
        return false;
    *shape = (struct instruction_shape){
        .mnemonic = (uint16_t)decoded.mnemonic,
        .length = decoded.length,
        .flow = (uint8_t)flow_of(&decoded),
        .opcode = decoded.opcode,
        .has_target = decoded.raw.imm[0].is_relative,
        .is_wide = decoded.raw.rex.W,
        .has_short_address = decoded.address_width != 64,
        .first_register = NO_REGISTER,
        .second_register = NO_REGISTER,
        .base = NO_REGISTER,
        .index = NO_REGISTER,
        .displacement_offset = decoded.raw.disp.offset,
        .displacement_size = decoded.raw.disp.size / 8,
        .immediate_offset = decoded.raw.imm[0].offset,
        .immediate_size = decoded.raw.imm[0].size / 8,
    };
    if (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM)
        describe_operands(&decoded.raw, shape);
    return true;
}

static uint32_t add_node(struct instruction_reader *reader)
{
    memset(vector_extend(&reader->branches, BYTE_VALUES), 0, BYTE_VALUES * sizeof(uint32_t));
    return (uint32_t)(reader->branches.count - BYTE_VALUES);
}

static void remember(struct instruction_reader *reader, const uint8_t *bytes,
                     struct instruction_shape shape)
{
    size_t length = shape.displacement_size ? shape.displacement_offset
                    : shape.immediate_size  ? shape.immediate_offset
                                            : shape.length;
    size_t branch = bytes[0];
    for (size_t i = 1; i < length; i++) {
        if (!reader->branches.items[branch]) {
            uint32_t node = add_node(reader);
            reader->branches.items[branch] = node;
        }
        branch = reader->branches.items[branch] + bytes[i];
    }
    reader->branches.items[branch] = (uint32_t)reader->shapes.count << SHAPE_SHIFT | IS_SHAPE |
                                     (instruction_is_dull(&shape) ? IS_DULL : 0) | shape.length;
    vector_push(&reader->shapes, shape);
}

/* The branch that has the instruction's shape, or 0. */
static ALWAYS_INLINE uint32_t find_shape(const uint32_t *branches, const uint8_t *at,
                                         const uint8_t *end)
{
    uint32_t next = 0;
    while (at < end && (next = branches[next + *at++]) && !(next & IS_SHAPE))
        continue;
    return next & IS_SHAPE ? next : 0;
}

size_t instruction_skip_dull(const struct instruction_reader *reader, struct cursor code)
{
    const uint8_t *at = code.at;
    for (uint32_t shape; reader->branches.count &&
                         (shape = find_shape(reader->branches.items, at, code.end)) & IS_DULL &&
                         (shape & LENGTH_MASK) <= code.end - at;)
        at += shape & LENGTH_MASK;
    return (size_t)(at - code.at);
}

static ALWAYS_INLINE int64_t signed_at(struct cursor code, size_t offset, size_t size)
{
    uint64_t bits = 0;
    if (cursor_left(&code) >= offset + sizeof bits)
        memcpy(&bits, code.at + offset, sizeof bits);
    else
        memcpy(&bits, code.at + offset, size);
    unsigned spare = (64 - 8 * (unsigned)size) % 64;
    return size ? (int64_t)(bits << spare) >> spare : 0;
}

bool instruction_read(struct instruction_reader *reader, struct cursor code, uint64_t address,
                      struct instruction_facts *facts)
{
    if (!reader->branches.count) {
        vector_reserve(&reader->branches,
                       MAX_BRANCHES / 2); /* pages that it never touches are free */
        add_node(reader);
    }
    struct instruction_shape *shape = &facts->shape;
    uint32_t known = find_shape(reader->branches.items, code.at, code.end);
    if (known)
        *shape = reader->shapes.items[known >> SHAPE_SHIFT];
    else if (!decode(code, shape))
        return false;
    else if (reader->branches.count < MAX_BRANCHES)
        remember(reader, code.at, *shape);
    if (shape->length > cursor_left(&code))
        return false;
    facts->end = address + shape->length;
    facts->displacement = signed_at(code, shape->displacement_offset, shape->displacement_size);
    facts->immediate = signed_at(code, shape->immediate_offset, shape->immediate_size);
    facts->target =
        facts->end + (uint64_t)(shape->has_target ? facts->immediate : facts->displacement);
    return true;
}

void instruction_reader_deinit(struct instruction_reader *reader)
{
    vector_free(&reader->branches);
    vector_free(&reader->shapes);
}
