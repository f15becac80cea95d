#include "unwind/expression.h"

#include <dwarf.h>

enum {
    MAX_OPERANDS = 16
};

static bool apply_binary(uint8_t atom, uint64_t *left, uint64_t right)
{
    int64_t signed_left = (int64_t)*left;
    int64_t signed_right = (int64_t)right;
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return right < 64;
    case DW_OP_shr:
        *left >>= right & 63;
        return right < 64;
    case DW_OP_shra:
        *left = (uint64_t)(signed_left >> (right & 63));
        return right < 64;
    case DW_OP_xor:
        *left ^= right;
        return true;
    case DW_OP_eq:
        *left = *left == right;
        return true;
    case DW_OP_ne:
        *left = *left != right;
        return true;
    case DW_OP_gt:
        *left = signed_left > signed_right;
        return true;
    case DW_OP_le:
        *left = signed_left <= signed_right;
        return true;
    case DW_OP_ge:
        *left = signed_left >= signed_right;
        return true;
    case DW_OP_lt:
        *left = signed_left < signed_right;
        return true;
    default:
        return false;
    }
}

/* For the operations that only push. */
static bool operand_of(const Dwarf_Op *operation, const struct registers *registers,
                       uint64_t frame_address, uint64_t *value)
{
    uint8_t atom = operation->atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *value = atom - DW_OP_lit0;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        *value = operation->number;
    } else if (atom == DW_OP_call_frame_cfa) {
        *value = frame_address;
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31 &&
               register_read(registers, atom - DW_OP_breg0, value)) {
        *value += operation->number;
    } else if (atom == DW_OP_bregx && register_read(registers, operation->number, value)) {
        *value += operation->number2;
    } else {
        return false;
    }
    return true;
}

bool expression_evaluate(const Dwarf_Op *operations, size_t count, const struct snapshot *snapshot,
                         const struct registers *registers, uint64_t frame_address,
                         uint64_t *result)
{
    uint64_t operands[MAX_OPERANDS] = {0};
    size_t depth = 0;
    for (const Dwarf_Op *operation = operations; operation < operations + count; operation++) {
        if (depth == MAX_OPERANDS)
            return false;
        if (operand_of(operation, registers, frame_address, &operands[depth])) {
            depth++;
            continue;
        }
        if (!depth)
            return false;
        uint64_t *top = &operands[depth - 1];
        if (operation->atom == DW_OP_plus_uconst) {
            *top += operation->number;
        } else if (operation->atom == DW_OP_drop) {
            depth--;
        } else if (operation->atom == DW_OP_dup) {
            operands[depth++] = *top;
        } else if (operation->atom == DW_OP_over && depth > 1) {
            operands[depth++] = top[-1];
        } else if (operation->atom == DW_OP_swap && depth > 1) {
            uint64_t below = top[-1];
            top[-1] = *top;
            *top = below;
        } else if (operation->atom == DW_OP_neg) {
            *top = -*top;
        } else if (operation->atom == DW_OP_not) {
            *top = ~*top;
        } else if (operation->atom == DW_OP_deref) {
            if (!snapshot_read(snapshot, *top, top))
                return false;
        } else if (--depth == 0 || !apply_binary(operation->atom, top - 1, *top)) {
            return false;
        }
    }
    if (depth)
        *result = operands[depth - 1];
    return depth > 0;
}
