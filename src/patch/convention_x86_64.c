/* Where the System V calling convention puts arguments. */
#include <dwarf.h>

#include "patch/signature.h"
#include "wire/registers.h"

enum {
    WORD = 8,
    LARGEST_IN_REGISTERS = 2 * WORD,
    MAX_NESTING = 16,
    FIRST_FLOAT_REGISTER = 17,
};

/* What an aggregate is made of. */
struct composition {
    bool is_uncertain; /* such as a class that may be passed by reference */
    bool has_integer[2];
    bool has_real[2];
    bool has_long_real;
};

struct allocation {
    unsigned words;
    unsigned floats;
    uint64_t stack_words;
};

static void compose(struct composition *whole, struct described_value value, uint64_t offset,
                    int nesting);

static void compose_members(struct composition *whole, Dwarf_Die *type, uint64_t offset,
                            int nesting)
{
    Dwarf_Die member;
    for (int last = dwarf_child(type, &member); last == 0 && !whole->is_uncertain;
         last = dwarf_siblingof(&member, &member)) {
        int tag = dwarf_tag(&member);
        whole->is_uncertain |= tag == DW_TAG_subprogram || tag == DW_TAG_inheritance ||
                               dwarf_hasattr(&member, DW_AT_alignment);
        if (tag != DW_TAG_member || dwarf_hasattr(&member, DW_AT_declaration))
            continue;
        Dwarf_Attribute attribute;
        Dwarf_Word bytes = 0;
        Dwarf_Word bits = 0;
        dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &bytes);
        dwarf_formudata(dwarf_attr(&member, DW_AT_data_bit_offset, &attribute), &bits);
        struct described_value value = describe_type_of(&member);
        if (dwarf_hasattr(&member, DW_AT_bit_size))
            value.size = 1;
        compose(whole, value, offset + bytes + bits / 8, nesting + 1);
    }
}

static void compose(struct composition *whole, struct described_value value, uint64_t offset,
                    int nesting)
{
    int tag = dwarf_tag(&value.type);
    Dwarf_Word size = 0;
    if (value.kind != VALUE_OTHER) {
        whole->is_uncertain |= !value.size || offset % value.size;
        whole->has_long_real |= value.kind == VALUE_LONG_REAL;
        if (offset < LARGEST_IN_REGISTERS)
            (value.kind == VALUE_REAL ? whole->has_real : whole->has_integer)[offset / WORD] = true;
    } else if (nesting > MAX_NESTING || dwarf_hasattr(&value.type, DW_AT_GNU_vector) ||
               dwarf_hasattr(&value.type, DW_AT_alignment) ||
               dwarf_aggregate_size(&value.type, &size) != 0) {
        whole->is_uncertain = true;
    } else if (tag == DW_TAG_array_type) {
        struct described_value element = describe_type_of(&value.type);
        for (uint64_t at = 0; at < LESSER(size, LARGEST_IN_REGISTERS) && !whole->is_uncertain;
             at += GREATER(element.size, 1))
            compose(whole, element, offset + at, nesting + 1);
    } else {
        whole->is_uncertain |=
            tag != DW_TAG_structure_type && tag != DW_TAG_union_type && tag != DW_TAG_class_type;
        compose_members(whole, &value.type, offset, nesting);
    }
}

/* Returns the first of the words. */
static uint64_t take_stack(struct allocation *used, uint64_t words, bool is_aligned)
{
    used->stack_words += is_aligned ? used->stack_words % 2 : 0;
    used->stack_words += words;
    return used->stack_words - words;
}

/* False if it is not certain what it takes. */
static bool pass_aggregate(struct allocation *used, struct described_value value)
{
    struct composition whole = {0};
    Dwarf_Word size = 0;
    compose(&whole, value, 0, 0);
    if (whole.is_uncertain || dwarf_aggregate_size(&value.type, &size) != 0 ||
        !(whole.has_integer[0] || whole.has_real[0]))
        return false;
    unsigned words = whole.has_integer[0] + whole.has_integer[1];
    unsigned floats = (unsigned)(whole.has_real[0] && !whole.has_integer[0]) +
                      (unsigned)(whole.has_real[1] && !whole.has_integer[1]);
    if (size > LARGEST_IN_REGISTERS || whole.has_long_real ||
        used->words + words > ARGUMENT_REGISTERS || used->floats + floats > FLOAT_REGISTERS) {
        take_stack(used, (size + WORD - 1) / WORD, whole.has_long_real);
    } else {
        used->words += words;
        used->floats += floats;
    }
    return true;
}

static void pass_scalar(struct signature *signature, struct allocation *used,
                        struct described_value *value)
{
    bool is_long = value->kind == VALUE_LONG_REAL;
    if (value->kind == VALUE_REAL && used->floats < FLOAT_REGISTERS) {
        value->place = IN_FLOAT;
        value->index = (uint8_t)used->floats++;
    } else if (value->kind != VALUE_REAL && !is_long && used->words < ARGUMENT_REGISTERS) {
        value->place = IN_WORD;
        value->index = (uint8_t)used->words++;
    } else {
        uint64_t first = take_stack(used, is_long ? 2 : 1, is_long);
        if (used->stack_words > MAX_STACK_WORDS)
            return;
        value->place = IN_WORD;
        value->index = (uint8_t)(ARGUMENT_REGISTERS + first);
        signature->stack_words = (uint16_t)used->stack_words;
    }
}

/* A large result is written where a hidden first argument says. False if that is not certain. */
static bool pass_result(struct allocation *used, struct described_value result)
{
    struct composition whole = {0};
    Dwarf_Word size = 0;
    if (dwarf_tag(&result.type) == DW_TAG_base_type ||
        dwarf_hasattr(&result.type, DW_AT_GNU_vector))
        return result.size <= LARGEST_IN_REGISTERS;
    compose(&whole, result, 0, 0);
    if (dwarf_aggregate_size(&result.type, &size) != 0)
        return false;
    used->words = size > LARGEST_IN_REGISTERS;
    return used->words || !whole.is_uncertain;
}

void machine_place_parameters(struct signature *signature, bool knows_aggregates)
{
    struct allocation used = {0};
    if (signature->result.kind == VALUE_OTHER &&
        !(knows_aggregates && pass_result(&used, signature->result)))
        return;
    for (size_t i = 0; i < signature->count; i++) {
        struct described_value *value = &signature->parameters[i];
        if (value->kind != VALUE_OTHER && value->kind != VALUE_VOID)
            pass_scalar(signature, &used, value);
        else if (!knows_aggregates || value->kind == VALUE_VOID || !pass_aggregate(&used, *value))
            return;
    }
}

void machine_place_in_register(struct described_value *value, unsigned number)
{
    static const unsigned words[ARGUMENT_REGISTERS] = {REGISTER_RDI, REGISTER_RSI, REGISTER_RDX,
                                                       REGISTER_RCX, REGISTER_R8,  REGISTER_R8 + 1};
    if (value->place || value->kind == VALUE_LONG_REAL)
        return;
    if (number - FIRST_FLOAT_REGISTER < FLOAT_REGISTERS) {
        value->place = IN_FLOAT;
        value->index = (uint8_t)(number - FIRST_FLOAT_REGISTER);
    }
    for (int i = 0; i < ARGUMENT_REGISTERS; i++) {
        if (words[i] == number) {
            value->place = IN_WORD;
            value->index = (uint8_t)i;
        }
    }
}
