/* Where the System V calling convention puts arguments. */
#include <dwarf.h>

#include "patch/convention.h"
#include "patch/special_functions.h"
#include "wire/registers.h"

enum {
    FIRST_FLOAT_REGISTER = 17,
};

bool machine_pass_aggregate(struct allocation *used, struct described_value value)
{
    Dwarf_Word size = 0;
    struct composition whole = composition_of(value);
    if (whole.is_uncertain || dwarf_aggregate_size(&value.type, &size) != 0 ||
        !(whole.has_integer[0] || whole.has_real[0]))
        return false;
    unsigned words = whole.has_integer[0] + whole.has_integer[1];
    unsigned floats = (unsigned)(whole.has_real[0] && !whole.has_integer[0]) +
                      (unsigned)(whole.has_real[1] && !whole.has_integer[1]);
    if (size > LARGEST_IN_REGISTERS || whole.has_long_real ||
        used->words + words > ARGUMENT_REGISTERS || used->floats + floats > FLOAT_REGISTERS) {
        allocation_take_stack(used, (size + WORD - 1) / WORD, whole.has_long_real);
    } else {
        used->words += words;
        used->floats += floats;
    }
    return true;
}

/* A large result is written where a hidden first argument says. */
bool machine_pass_result(struct allocation *used, struct described_value result)
{
    Dwarf_Word size = 0;
    if (dwarf_tag(&result.type) == DW_TAG_base_type ||
        dwarf_hasattr(&result.type, DW_AT_GNU_vector))
        return result.size <= LARGEST_IN_REGISTERS;
    struct composition whole = composition_of(result);
    if (dwarf_aggregate_size(&result.type, &size) != 0)
        return false;
    used->words = size > LARGEST_IN_REGISTERS;
    return used->words || !whole.is_uncertain;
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

bool machine_is_compilers_helper(const char *symbol)
{
    return HAS_PREFIX(symbol, "__x86_indirect_thunk", "__x86_return_thunk");
}
