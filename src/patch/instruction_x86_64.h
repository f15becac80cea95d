/* What hooking needs to know of an instruction. */
#pragma once

#include <Zydis/Mnemonic.h>

#include "base/cursor.h"
#include "base/vector.h"

enum flow {
    FLOW_ON,
    FLOW_CALL,
    FLOW_BRANCH, /* on a condition */
    FLOW_JUMP,
    FLOW_STOP, /* a return or a trap */
};

enum {
    ENCODED_SP = 4,
    ENCODED_FP = 5,
    NO_REGISTER = 16,
};

/* What follows from the bytes before the displacement and the immediate. */
struct instruction_shape {
    uint16_t mnemonic;
    uint8_t length;
    uint8_t flow;
    uint8_t opcode;
    bool has_target;     /* it is a direct call, branch or jump */
    bool is_pc_relative; /* its memory operand is */
    bool is_wide;        /* its operands have 64 bits */
    bool has_short_address;
    uint8_t modrm_offset;
    uint8_t first_register; /* or an extension of the opcode */
    uint8_t second_register;
    uint8_t base; /* these three are of a memory operand */
    uint8_t index;
    uint8_t scale;
    uint8_t displacement_offset;
    uint8_t displacement_size;
    uint8_t immediate_offset;
    uint8_t immediate_size;
};

struct instruction_facts {
    struct instruction_shape shape;
    uint64_t end;
    int64_t displacement;
    int64_t immediate;
    uint64_t target; /* of a branch, or of an operand that is relative to the program counter */
};

/*
 * Zydis takes 200 ns an instruction, and a module has some thousands of shapes among hundreds of
 * thousands. So each shape is decoded once, and then found by its bytes.
 */
struct instruction_reader {
    u32_vector branches; /* 256 for each node */
    VECTOR(struct instruction_shape) shapes;
};

/* False if the bytes, which are at `address`, are no instruction. */
bool instruction_read(struct instruction_reader *reader, struct cursor code, uint64_t address,
                      struct instruction_facts *facts);
/* Whether a survey of the code would learn nothing from it. */
bool instruction_is_dull(const struct instruction_shape *shape);
/* How many bytes at the start are dull instructions of known shapes. */
size_t instruction_skip_dull(const struct instruction_reader *reader, struct cursor code);
void instruction_reader_deinit(struct instruction_reader *reader);
