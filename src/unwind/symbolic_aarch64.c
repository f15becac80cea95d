#include <sys/syscall.h>

#include "processor/processor.h"
#include "symbols/decode_aarch64.h"
#include "symbols/encoding_aarch64.h"
#include "unwind/symbolic.h"

enum {
    WORD_BYTES = 8,
    NO_REGISTER = REGISTER_PC,
    NUMBER_REGISTER = 8, /* of a system call */
    LONGEST_PADDING = 64,
};

/* The first entry of a PLT begins with this, and so jumps with the stack pointer moved. */
#define PUSH_FOR_RESOLVER 0xa9bf7bf0U

struct decoded {
    uint64_t address;
    const char *mnemonic;
    unsigned id;
    const cs_arm64 *parts;
};

static bool is_narrow(unsigned name)
{
    return name >= ARM64_REG_W0 && name <= ARM64_REG_W30;
}

/* DWARF's number for the general register that it is, or is half of. */
static unsigned number_of(unsigned name)
{
    if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28)
        return name - ARM64_REG_X0;
    return is_narrow(name)         ? name - ARM64_REG_W0
           : name == ARM64_REG_X29 ? REGISTER_FP
           : name == ARM64_REG_X30 ? REGISTER_LINK
           : name == ARM64_REG_SP  ? REGISTER_SP
                                   : NO_REGISTER;
}

static unsigned register_of(const cs_arm64_op *operand)
{
    return operand->type == ARM64_OP_REG ? number_of(operand->reg) : NO_REGISTER;
}

static struct symbolic_value unknown(const struct decoded *decoded)
{
    return symbolic_opaque(decoded->address, NO_REGISTER);
}

static struct symbolic_value constant(uint64_t value)
{
    return (struct symbolic_value){.root = ROOT_ZERO, .offset = value};
}

static struct symbolic_value read_operand(const struct symbolic_state *state,
                                          const struct decoded *decoded, size_t index)
{
    const cs_arm64_op *operand = &decoded->parts->operands[index];
    if (operand->type == ARM64_OP_IMM && operand->shift.type <= ARM64_SFT_LSL)
        return constant((uint64_t)operand->imm << operand->shift.value);
    if (register_of(operand) == NO_REGISTER || is_narrow(operand->reg) || operand->shift.value ||
        (operand->ext && operand->ext != ARM64_EXT_UXTX))
        return unknown(decoded);
    return state->registers[register_of(operand)];
}

static void write_operand(struct symbolic_state *state, const struct decoded *decoded, size_t index,
                          struct symbolic_value value)
{
    const cs_arm64_op *operand = &decoded->parts->operands[index];
    unsigned number = register_of(operand);
    if (number == NO_REGISTER)
        return;
    if (is_narrow(operand->reg))
        value = value.root == ROOT_ZERO ? constant((uint32_t)value.offset) : unknown(decoded);
    state->registers[number] =
        symbolic_equal(value, unknown(decoded)) ? symbolic_opaque(decoded->address, number) : value;
}

static void add_or_subtract(struct symbolic_state *state, const struct decoded *decoded)
{
    struct symbolic_value amount = read_operand(state, decoded, 2);
    /*
     * A constant in a register may be another on a second path, or in a loop's next turn. But that
     * is how the size of a large frame is given.
     */
    bool is_fixed =
        amount.root == ROOT_ZERO && (decoded->parts->operands[2].type == ARM64_OP_IMM ||
                                     register_of(decoded->parts->operands) == REGISTER_SP);
    uint64_t offset = decoded->id == ARM64_INS_SUB ? -amount.offset : amount.offset;
    write_operand(state, decoded, 0,
                  is_fixed ? symbolic_add(read_operand(state, decoded, 1), offset)
                           : unknown(decoded));
}

static void keep_other_bits(struct symbolic_state *state, const struct decoded *decoded)
{
    struct symbolic_value old = read_operand(state, decoded, 0);
    uint64_t kept = ~(UINT64_C(0xffff) << decoded->parts->operands[1].shift.value);
    write_operand(state, decoded, 0,
                  old.root == ROOT_ZERO
                      ? constant((old.offset & kept) | read_operand(state, decoded, 1).offset)
                      : unknown(decoded));
}

static bool moves_whole_registers(unsigned id)
{
    return id == ARM64_INS_LDR || id == ARM64_INS_LDUR || id == ARM64_INS_LDP ||
           id == ARM64_INS_STR || id == ARM64_INS_STUR || id == ARM64_INS_STP;
}

static uint64_t size_of(unsigned name)
{
    return name >= ARM64_REG_Q0 && name <= ARM64_REG_Q31 ? 16
           : is_narrow(name) || name == ARM64_REG_WZR ||
                   (name >= ARM64_REG_S0 && name <= ARM64_REG_S31)
               ? 4
               : WORD_BYTES;
}

/* `count` registers come before the memory operand. False if the run cannot go on. */
static bool access_memory(struct symbolic_state *state, const struct decoded *decoded, size_t count)
{
    const cs_arm64_op *operands = decoded->parts->operands;
    unsigned base = number_of(operands[count].mem.base);
    if (base == NO_REGISTER)
        return false;
    struct symbolic_value start =
        symbolic_add(state->registers[base], (uint64_t)operands[count].mem.disp);
    bool is_plain = moves_whole_registers(decoded->id) && !operands[count].mem.index;
    bool is_store = starts_with(decoded->mnemonic, "st");
    bool has_room = true;
    struct symbolic_value address = start;
    for (size_t i = 0; i < count; address.offset += size_of(operands[i++].reg)) {
        if (!is_store) {
            write_operand(state, decoded, i,
                          is_plain ? symbolic_load(state, address, unknown(decoded))
                                   : unknown(decoded));
        } else if (is_plain) {
            struct symbolic_store store = {.address = address,
                                           .value = read_operand(state, decoded, i)};
            unsigned number = register_of(&operands[i]);
            store.was_pushed = base == REGISTER_SP && symbolic_is_initial(store.value, number) &&
                               (number == REGISTER_LINK ||
                                host_processor->preserved_registers & REGISTER_BIT(number));
            has_room &= symbolic_store(state, store, size_of(operands[i].reg));
        } else if (!i && count > 1) {
            write_operand(state, decoded, 0, unknown(decoded)); /* an exclusive store's status */
        }
    }
    if (count + 1 < decoded->parts->op_count) { /* it adds to the base afterwards */
        struct symbolic_value step = read_operand(state, decoded, count + 1);
        state->registers[base] = operands[count + 1].type == ARM64_OP_IMM
                                     ? symbolic_add(start, step.offset)
                                     : symbolic_opaque(decoded->address, base);
    } else if (decoded->parts->writeback) {
        state->registers[base] = start;
    }
    return has_room;
}

static bool system_call_returns(struct symbolic_value number)
{
    return number.root != ROOT_ZERO ||
           (number.offset != SYS_exit && number.offset != SYS_exit_group &&
            number.offset != SYS_rt_sigreturn);
}

/* False if the run cannot go on. */
static bool apply(struct symbolic_state *state, const struct decoded *decoded)
{
    for (size_t i = 0; i < decoded->parts->op_count; i++)
        if (decoded->parts->operands[i].type == ARM64_OP_MEM)
            return access_memory(state, decoded, i);
    switch (decoded->id) {
    case ARM64_INS_MOV:
    case ARM64_INS_MOVZ:
        write_operand(state, decoded, 0, read_operand(state, decoded, 1));
        return true;
    case ARM64_INS_MOVK:
        keep_other_bits(state, decoded);
        return true;
    case ARM64_INS_ADD:
    case ARM64_INS_SUB:
        add_or_subtract(state, decoded);
        return true;
    case ARM64_INS_SVC:
        state->registers[0] = symbolic_opaque(decoded->address, 0);
        return system_call_returns(state->registers[NUMBER_REGISTER]);
    case ARM64_INS_CMP:
    case ARM64_INS_CMN:
    case ARM64_INS_CCMP:
    case ARM64_INS_CCMN:
    case ARM64_INS_TST:
        return true;
    default:
        if (decoded->parts->op_count)
            write_operand(state, decoded, 0, unknown(decoded));
        return true;
    }
}

/* Hints change nothing that matters here, as a signed return address is the same address. */
static bool execute(struct symbolic_state *state, uint32_t word, uint64_t address)
{
    struct a64_decoded full;
    if ((word & 0xfffff01f) == INSTRUCTION_NO_OPERATION)
        return true;
    return a64_decode(word, address, &full) &&
           apply(state, &(struct decoded){.address = address,
                                          .mnemonic = full.instruction.mnemonic,
                                          .id = full.instruction.id,
                                          .parts = &full.detail.arm64});
}

struct flow symbolic_execute(const struct elf_file *file, uint64_t address,
                             struct symbolic_state *state)
{
    uint32_t word = a64_at(file, address);
    struct flow flow = {.kind = FLOW_STOP,
                        .next = address + INSTRUCTION_SIZE,
                        .target = a64_target(word, address),
                        .written = ALL_REGISTERS};
    switch (a64_flow_of(word)) {
    case A64_GOES_ON:
        flow.ends_thread = state && word == INSTRUCTION_SYSTEM_CALL &&
                           symbolic_equal(state->registers[NUMBER_REGISTER], constant(SYS_exit));
        flow.kind = !state || execute(state, word, address) ? FLOW_NEXT : FLOW_STOP;
        break;
    case A64_JUMPS:
        flow.kind = FLOW_JUMP;
        break;
    case A64_BRANCHES:
        flow.kind = FLOW_BRANCH;
        break;
    case A64_CALLS_BY_REGISTER:
        flow.slot = a64_slot_of_branch(file, address);
        flow.kind = FLOW_CALL;
        break;
    case A64_CALLS:
        flow.kind = FLOW_CALL;
        break;
    case A64_JUMPS_BY_REGISTER:
        flow.slot = a64_slot_of_branch(file, address);
        if (a64_at(file, address - 4 * (uint64_t)INSTRUCTION_SIZE) != PUSH_FOR_RESOLVER)
            flow.kind = flow.slot ? FLOW_IMPORT_JUMP : FLOW_COMPUTED_JUMP;
        break;
    case A64_RETURNS:
        /* retaa and retab have all ones there, and use the link register. */
        if (a64_base_register(word) >= REGISTER_LINK)
            flow.kind = FLOW_RETURN;
        break;
    case A64_TRAPS:
        break;
    }
    return flow;
}

struct symbolic_value symbolic_return_address(const struct symbolic_state *state)
{
    return state->registers[REGISTER_LINK];
}

/* stp with a falling stack pointer, str of the link register likewise, or `sub sp, sp`. */
static bool is_like_prologue(uint32_t word)
{
    return a64_signs_link(word) || word == INSTRUCTION_CALL_TARGET ||
           (word & 0xffe003e0) == 0xa9a003e0 || (word & 0xfff00fff) == 0xf8100ffe ||
           (word & 0xff8003ff) == 0xd10003ff;
}

bool symbolic_function_follows(const struct elf_file *file, uint64_t address)
{
    for (uint64_t at = address; at - address < LONGEST_PADDING; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(file, at);
        if (word != INSTRUCTION_NO_OPERATION)
            return !word || (is_like_prologue(word) && word >> 24 != 0xd1); /* not alloca's */
    }
    return true;
}

bool symbolic_may_be_entry(const struct elf_file *file, uint64_t address)
{
    uint32_t before = a64_at(file, address - INSTRUCTION_SIZE);
    enum a64_flow flow = a64_flow_of(before);
    return is_like_prologue(a64_at(file, address)) &&
           (before == INSTRUCTION_NO_OPERATION || (flow != A64_GOES_ON && flow != A64_CALLS) ||
            (flow == A64_CALLS && symbolic_function_follows(file, address)));
}
