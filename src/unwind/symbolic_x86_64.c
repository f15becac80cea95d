#include <Zydis/Zydis.h>
#include <sys/syscall.h>

#include "processor/processor.h"
#include "unwind/symbolic.h"

enum {
    WORD_BYTES = 8,
    WORD_BITS = 64,
    NO_REGISTER = REGISTER_PC,
    LONGEST_PADDING = 64,
};

struct decoded {
    uint64_t address;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const struct elf_file *file, uint64_t address, struct decoded *decoded)
{
    struct cursor code = elf_file_at(file, address);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    decoded->address = address;
    return !code.failed &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.at, cursor_left(&code),
                                               &decoded->instruction, decoded->operands));
}

/* DWARF's number for a whole general register. */
static unsigned number_of(ZydisRegister name)
{
    static const uint8_t first_eight[] = {REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                          REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI};
    if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    unsigned index = name - ZYDIS_REGISTER_RAX;
    return index < COUNT_OF(first_eight) ? first_eight[index] : index;
}

static unsigned register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
                                                        : NO_REGISTER;
}

static unsigned enclosing_register_of(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return NO_REGISTER;
    return number_of(
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
}

static uint32_t written_registers(const struct decoded *decoded)
{
    uint32_t written =
        decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL ? 1 << REGISTER_RAX : 0;
    for (size_t i = 0; i < decoded->instruction.operand_count; i++)
        if (decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            written |= 1U << enclosing_register_of(&decoded->operands[i]);
    return written & ~(1U << NO_REGISTER);
}

static struct symbolic_value unknown(const struct decoded *decoded)
{
    return symbolic_opaque(decoded->address, NO_REGISTER);
}

static bool address_of(const struct symbolic_state *state, const ZydisDecodedOperand *operand,
                       struct symbolic_value *address)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return false;
    unsigned base = number_of(operand->mem.base);
    if (base == NO_REGISTER)
        return false;
    *address = symbolic_add(state->registers[base], (uint64_t)operand->mem.disp.value);
    return true;
}

static struct symbolic_value read_operand(const struct symbolic_state *state,
                                          const struct decoded *decoded, size_t index)
{
    const ZydisDecodedOperand *operand = &decoded->operands[index];
    struct symbolic_value address;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (struct symbolic_value){.root = ROOT_ZERO, .offset = operand->imm.value.u};
    if (register_of(operand) != NO_REGISTER)
        return state->registers[register_of(operand)];
    if (operand->size == WORD_BITS && address_of(state, operand, &address))
        return symbolic_load(state, address, unknown(decoded));
    return unknown(decoded);
}

static bool write_operand(struct symbolic_state *state, const struct decoded *decoded, size_t index,
                          struct symbolic_value value)
{
    const ZydisDecodedOperand *operand = &decoded->operands[index];
    struct symbolic_store store = {.value = operand->size == WORD_BITS ? value : unknown(decoded)};
    if (address_of(state, operand, &store.address))
        return symbolic_store(state, store, operand->size / 8U);
    unsigned number = enclosing_register_of(operand);
    if (number == NO_REGISTER)
        return true;
    bool fills_zero =
        operand->size == 8 && symbolic_is_initial(state->registers[number], ROOT_ZERO) &&
        (operand->reg.value < ZYDIS_REGISTER_AH || operand->reg.value > ZYDIS_REGISTER_BH);
    if (fills_zero && value.root == ROOT_ZERO)
        store.value = (struct symbolic_value){.root = ROOT_ZERO, .offset = (uint8_t)value.offset};
    if (operand->size == 32 && value.root == ROOT_ZERO)
        store.value = (struct symbolic_value){.root = ROOT_ZERO, .offset = (uint32_t)value.offset};
    state->registers[number] = symbolic_equal(store.value, unknown(decoded))
                                   ? symbolic_opaque(decoded->address, number)
                                   : store.value;
    return true;
}

static bool push(struct symbolic_state *state, struct symbolic_value value)
{
    struct symbolic_value *sp = &state->registers[REGISTER_SP];
    sp->offset -= WORD_BYTES;
    return symbolic_store(
        state, (struct symbolic_store){.address = *sp, .value = value, .was_pushed = true},
        WORD_BYTES);
}

static struct symbolic_value pop(struct symbolic_state *state, const struct decoded *decoded)
{
    struct symbolic_value *sp = &state->registers[REGISTER_SP];
    struct symbolic_value value = symbolic_load(state, *sp, unknown(decoded));
    sp->offset += WORD_BYTES;
    return value;
}

static bool add_or_subtract(struct symbolic_state *state, const struct decoded *decoded)
{
    struct symbolic_value amount = read_operand(state, decoded, 1);
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SUB)
        amount.offset = -amount.offset;
    /* A constant in a register may be another on a second path, or in a loop's next turn. */
    bool is_fixed = decoded->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    return write_operand(state, decoded, 0,
                         is_fixed ? symbolic_add(read_operand(state, decoded, 0), amount.offset)
                                  : unknown(decoded));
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
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    bool is_word = instruction->operand_width == WORD_BITS;
    struct symbolic_value value = unknown(decoded);
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        return is_word && push(state, read_operand(state, decoded, 0));
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(state, value);
    case ZYDIS_MNEMONIC_POP:
        return is_word && write_operand(state, decoded, 0, pop(state, decoded));
    case ZYDIS_MNEMONIC_POPFQ:
        pop(state, decoded);
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        state->registers[REGISTER_SP] = state->registers[REGISTER_FP];
        state->registers[REGISTER_FP] = pop(state, decoded);
        return is_word;
    case ZYDIS_MNEMONIC_MOV:
        return write_operand(state, decoded, 0, read_operand(state, decoded, 1));
    case ZYDIS_MNEMONIC_LEA:
        address_of(state, &decoded->operands[1], &value);
        return write_operand(state, decoded, 0, value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return add_or_subtract(state, decoded);
    case ZYDIS_MNEMONIC_SYSCALL:
        if (!system_call_returns(state->registers[REGISTER_RAX]))
            return false;
        state->registers[REGISTER_RAX] = symbolic_opaque(decoded->address, REGISTER_RAX);
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (instruction->operand_width >= 32 &&
            decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            decoded->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            decoded->operands[0].reg.value == decoded->operands[1].reg.value)
            return write_operand(state, decoded, 0, (struct symbolic_value){.root = ROOT_ZERO});
        break;
    case ZYDIS_MNEMONIC_OR:
        /* `lock or $0, (%rsp)` is a fence, and may well touch the return address. */
        if (symbolic_is_initial(read_operand(state, decoded, 1), ROOT_ZERO))
            return true;
        break;
    default:
        break;
    }
    for (size_t i = 0; i < instruction->operand_count; i++)
        if (decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, decoded, i, value);
    return true;
}

static struct flow flow_of(const struct decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const ZydisDecodedOperand *operand = decoded->operands;
    struct flow flow = {.kind = FLOW_NEXT, .next = decoded->address + instruction->length};
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_RET:
        flow.kind = instruction->operand_count_visible ? FLOW_STOP : FLOW_RETURN;
        flow.returns_and_pops = flow.kind == FLOW_STOP;
        return flow;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        flow.kind = FLOW_STOP;
        return flow;
    default:
        break;
    }
    if (!instruction->operand_count_visible)
        return flow;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
        flow.target = flow.next + operand->imm.value.u;
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
        flow.slot = flow.next + (uint64_t)operand->mem.disp.value;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
        flow.kind = FLOW_CALL;
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP && flow.target)
        flow.kind = FLOW_JUMP;
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP)
        flow.kind = flow.slot ? FLOW_IMPORT_JUMP : FLOW_COMPUTED_JUMP;
    else if (flow.target)
        flow.kind = FLOW_BRANCH;
    return flow;
}

struct flow symbolic_execute(const struct elf_file *file, uint64_t address,
                             struct symbolic_state *state)
{
    struct decoded decoded;
    if (!decode(file, address, &decoded))
        return (struct flow){.kind = FLOW_STOP, .next = address};
    struct flow flow = flow_of(&decoded);
    flow.written = written_registers(&decoded);
    flow.ends_thread =
        state && decoded.instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL &&
        symbolic_equal(state->registers[REGISTER_RAX],
                       (struct symbolic_value){.root = ROOT_ZERO, .offset = SYS_exit});
    if (state && (flow.kind == FLOW_NEXT || flow.kind == FLOW_BRANCH) && !apply(state, &decoded))
        flow.kind = FLOW_STOP;
    return flow;
}

struct symbolic_value symbolic_return_address(const struct symbolic_state *state)
{
    return symbolic_load(state, state->registers[REGISTER_SP], symbolic_opaque(0, 0));
}

static bool has_bytes(const struct elf_file *file, uint64_t address, const char *bytes, size_t size)
{
    struct cursor code = elf_file_at(file, address);
    return cursor_left(&code) >= size && memcmp(code.at, bytes, size) == 0;
}

#define HAS_BYTES(file, address, bytes) has_bytes(file, address, bytes, sizeof(bytes) - 1)

/* push %rbp; mov %rsp, %rbp */
static bool sets_frame_pointer(const struct elf_file *file, uint64_t address)
{
    return HAS_BYTES(file, address, "\x55\x48\x89\xe5");
}

static bool is_like_prologue(const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH)
        return host_processor->preserved_registers >> register_of(decoded->operands) & 1;
    if (mnemonic == ZYDIS_MNEMONIC_SUB)
        return register_of(decoded->operands) == REGISTER_SP &&
               decoded->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    return mnemonic == ZYDIS_MNEMONIC_ENDBR64;
}

bool symbolic_function_follows(const struct elf_file *file, uint64_t address)
{
    struct decoded decoded;
    for (uint64_t at = address; at - address < LONGEST_PADDING && decode(file, at, &decoded);
         at += decoded.instruction.length)
        if (decoded.instruction.mnemonic != ZYDIS_MNEMONIC_NOP)
            return sets_frame_pointer(file, at) || (at != address && is_like_prologue(&decoded)) ||
                   HAS_BYTES(file, at, "\0\0");
    return true;
}

bool symbolic_may_be_entry(const struct elf_file *file, uint64_t address)
{
    if (sets_frame_pointer(file, address))
        return true;
    if (address % 16)
        return false;
    /* The last bytes of ret, of int3 and of every form of nop; or a jump or a call. */
    struct cursor before = elf_file_at(file, address - 5);
    uint8_t five_back = cursor_u8(&before);
    uint32_t last_four = cursor_u32(&before);
    uint32_t last = last_four >> 24;
    struct decoded decoded;
    bool ends_long_nop =
        !last_four || last_four >> 8 == 0x001f0f || last_four == 0x00401f0f || last_four == 0x441f;
    return (last == 0xc3 || last == 0xcc || last == 0x90 || ends_long_nop || five_back == 0xe8 ||
            five_back == 0xe9 || (last_four >> 16 & 0xff) == 0xeb) &&
           decode(file, address, &decoded) && is_like_prologue(&decoded);
}
