#include "capture/jit/unwind_table.h"

#include <dwarf.h>

#include "processor/processor.h"

enum {
    OPCODE_BITS = 0xc0, /* of the three instructions that have an operand in their low bits */
    MOST_REMEMBERED = 8,
    LARGEST_FRAME = 1 << 20,
};

/* Unsigned, so that nonsense wraps around. */
struct row {
    uint64_t base;
    uint64_t cfa;
    uint64_t frame_pointer; /* from the CFA; 0 if it is not saved */
    uint64_t return_address;
};

struct machine {
    uint64_t code_factor;
    uint64_t data_factor;
    uint64_t offset;
    struct row row;
    struct row remembered[MOST_REMEMBERED];
    size_t remembered_count;
};

static uint64_t read_signed(struct cursor *bytes)
{
    const uint8_t *start = bytes->at;
    uint64_t value = cursor_varint(bytes);
    size_t bits = 7 * (size_t)(bytes->at - start);
    return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

static void set_saved(struct machine *machine, uint64_t number, uint64_t factored)
{
    if (number == REGISTER_FP)
        machine->row.frame_pointer = factored * machine->data_factor;
    else if (number == (uint64_t)host_processor->return_address_column)
        machine->row.return_address = factored * machine->data_factor;
}

/* Returns how far the instruction advances. It fails the cursor at one that it does not know. */
static uint64_t execute(struct machine *machine, struct cursor *code)
{
    uint8_t byte = cursor_u8(code);
    uint64_t operand = byte & ~(unsigned)OPCODE_BITS;
    struct row *row = &machine->row;
    switch (byte & OPCODE_BITS ?: byte) {
    case DW_CFA_advance_loc:
        return operand;
    case DW_CFA_advance_loc1:
        return cursor_u8(code);
    case DW_CFA_advance_loc2:
        return cursor_u16(code);
    case DW_CFA_advance_loc4:
        return cursor_u32(code);
    case DW_CFA_offset:
        set_saved(machine, operand, cursor_varint(code));
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        operand = cursor_varint(code);
        set_saved(machine, operand,
                  byte == DW_CFA_offset_extended ? cursor_varint(code) : read_signed(code));
        break;
    case DW_CFA_restore:
    case DW_CFA_same_value:
        if ((byte == DW_CFA_same_value ? cursor_varint(code) : operand) == REGISTER_FP)
            row->frame_pointer = 0;
        break;
    case DW_CFA_def_cfa:
        row->base = cursor_varint(code);
        row->cfa = cursor_varint(code);
        break;
    case DW_CFA_def_cfa_register:
        row->base = cursor_varint(code);
        break;
    case DW_CFA_def_cfa_offset:
        row->cfa = cursor_varint(code);
        break;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MOST_REMEMBERED)
            cursor_fail(code);
        else
            machine->remembered[machine->remembered_count++] = *row;
        break;
    case DW_CFA_restore_state:
        if (machine->remembered_count)
            *row = machine->remembered[--machine->remembered_count];
        break;
    case DW_CFA_nop:
        break;
    default:
        cursor_fail(code);
    }
    return 0;
}

static bool run(struct machine *machine, struct cursor code, uint64_t offset)
{
    while (cursor_left(&code) && machine->offset <= offset)
        machine->offset += execute(machine, &code) * machine->code_factor;
    return !code.failed;
}

struct jit_rule unwind_table_rule(struct text table, uint64_t offset)
{
    struct cursor bytes = cursor_over(table.start, table.length);
    struct cursor common = cursor_take(&bytes, cursor_u32(&bytes));
    struct cursor own = cursor_take(&bytes, cursor_u32(&bytes));
    cursor_take(&common, sizeof(uint32_t) + 1); /* its id and version */
    bool is_augmented = *cursor_string(&common) == 'z';
    struct machine machine = {.code_factor = cursor_varint(&common)};
    machine.data_factor = read_signed(&common);
    cursor_varint(&common);                  /* the column of the return address */
    cursor_take(&own, 3 * sizeof(uint32_t)); /* its CIE, and the function's start and size */
    cursor_sized(&common);
    cursor_sized(&own);
    if (!is_augmented || !run(&machine, common, offset) || !run(&machine, own, offset))
        return (struct jit_rule){0};
    struct row row = machine.row;
    const uint64_t word = sizeof(uint64_t);
    if (row.base == REGISTER_FP && row.cfa == 2 * word && row.return_address == -word)
        return (struct jit_rule){.kind = JIT_BY_FRAME_POINTER};
    uint64_t below = row.frame_pointer ? row.return_address - row.frame_pointer : 0;
    if (row.base != REGISTER_SP || !row.return_address ||
        row.cfa + row.return_address > LARGEST_FRAME || below > INT16_MAX)
        return (struct jit_rule){0};
    return (struct jit_rule){.kind = JIT_BY_STACK_POINTER,
                             .return_address = (int32_t)(row.cfa + row.return_address),
                             .frame_pointer_below = (int16_t)below};
}
