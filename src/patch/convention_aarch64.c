/* Where Arm's procedure call standard, AAPCS64, puts arguments. */
#include "patch/convention.h"
#include "patch/special_functions.h"

enum {
    FIRST_FLOAT_REGISTER = 64,
    MOST_REALS_IN_REGISTERS = 4,
};

/* Once something has gone on the stack, no later argument takes such a register. */
static void take_registers(struct allocation *used, unsigned *taken, uint64_t count, uint64_t size,
                           bool is_aligned)
{
    _Static_assert((int)ARGUMENT_REGISTERS == FLOAT_REGISTERS, "one limit serves for both");
    if (*taken + count > ARGUMENT_REGISTERS)
        allocation_take_stack(used, (size + WORD - 1) / WORD, is_aligned);
    *taken = (unsigned)LESSER(*taken + count, ARGUMENT_REGISTERS);
}

bool machine_pass_aggregate(struct allocation *used, struct described_value value)
{
    struct composition whole = composition_of(value);
    Dwarf_Word size = 0;
    if (whole.is_uncertain || dwarf_aggregate_size(&value.type, &size) != 0 ||
        !(whole.has_any_integer || whole.real_sizes))
        return false;
    if (!whole.has_any_integer && __builtin_popcount(whole.real_sizes) == 1 &&
        size / whole.real_sizes <= MOST_REALS_IN_REGISTERS) {
        take_registers(used, &used->floats, size / whole.real_sizes, size, whole.has_long_real);
        return true;
    }
    if (size > LARGEST_IN_REGISTERS) /* it is copied, and passed by its address */
        size = WORD;
    else if (whole.has_long_real)
        return false;
    take_registers(used, &used->words, (size + WORD - 1) / WORD, size, false);
    return true;
}

/* The address for a large result has a register of its own. */
bool machine_pass_result(struct allocation *used, struct described_value result)
{
    (void)used, (void)result;
    return true;
}

void machine_place_in_register(struct described_value *value, unsigned number)
{
    bool is_float = number - FIRST_FLOAT_REGISTER < FLOAT_REGISTERS;
    if (value->place || (!is_float && number >= ARGUMENT_REGISTERS))
        return;
    value->place = is_float ? IN_FLOAT : IN_WORD;
    value->index = (uint8_t)(is_float ? number - FIRST_FLOAT_REGISTER : number);
}

bool machine_is_compilers_helper(const char *symbol)
{
    return HAS_PREFIX(symbol, "__aarch64_", "__arm_");
}
