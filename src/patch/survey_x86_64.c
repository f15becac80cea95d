#include "patch/machine.h"
#include "patch/special_functions.h"
#include "wire/registers.h"

enum {
    MAX_TABLE_ENTRIES = 1 << 16,
    MAX_TRAILING_PADDING = 15,
    /* A shorter one inside a function may be a label's, and not just alignment. */
    SHORTEST_INNER_PADDING = 3,
    OPCODE_LOAD = 0x8b,
    WORD = 8,
};

struct sweep {
    struct code_survey *survey;
    struct function_list *list;
    bool is_unreachable; /* by falling through */

    /* Of the current function. The frame is an estimate, which saves asking the unwind table. */
    struct code_function *function;
    int64_t frame_size;
    int64_t largest_frame;
    bool has_frame_pointer;
    bool has_indirect_jump;
    u64_vector tables; /* addresses that it takes */
};

static void mark(struct code_survey *survey, uint64_t address, enum code_mark what)
{
    if (address >= survey->start && address < survey->end)
        survey->marks[address - survey->start] |= (uint8_t)what;
}

static void note_branch(struct sweep *sweep, const struct instruction_facts *facts)
{
    struct code_function *function = sweep->function;
    mark(sweep->survey, facts->target, MARK_TARGET);
    if (!function || facts->shape.flow == FLOW_CALL ||
        (facts->target >= function->start && facts->target < function->end))
        return;
    struct code_function *other = vector_find_range(&sweep->list->functions, facts->target);
    if (!other || other->is_fragment)
        return;
    other->is_branched_to |= facts->shape.flow == FLOW_BRANCH && facts->target == other->start;
    /* A function jumps into its cold part too, but that lies before it. */
    function->jumps_into_another |=
        facts->target > other->start + JUMP_SIZE && other->start > function->start;
}

static void follow_frame(struct sweep *sweep, const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    bool changes_sp = shape->second_register == ENCODED_SP && shape->immediate_size;
    if (shape->mnemonic == ZYDIS_MNEMONIC_PUSH)
        sweep->frame_size += WORD;
    else if (shape->mnemonic == ZYDIS_MNEMONIC_POP)
        sweep->frame_size -= WORD;
    else if (shape->mnemonic == ZYDIS_MNEMONIC_SUB && changes_sp)
        sweep->frame_size += facts->immediate;
    else if (shape->mnemonic == ZYDIS_MNEMONIC_ADD && changes_sp)
        sweep->frame_size -= facts->immediate;
    else if (facts->shape.flow == FLOW_STOP || facts->shape.flow == FLOW_JUMP)
        sweep->frame_size = sweep->largest_frame;
    sweep->largest_frame = GREATER(sweep->largest_frame, sweep->frame_size);
    sweep->has_frame_pointer |= shape->mnemonic == ZYDIS_MNEMONIC_MOV &&
                                shape->first_register == ENCODED_SP &&
                                shape->second_register == ENCODED_FP;
}

/* As __builtin_return_address does. Shown, the function would find a stub's address there. */
static bool loads_return_address(const struct sweep *sweep, uint64_t address,
                                 const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    if (shape->mnemonic != ZYDIS_MNEMONIC_MOV || shape->opcode != OPCODE_LOAD || !shape->is_wide ||
        shape->index != NO_REGISTER)
        return false;
    int64_t offset = facts->displacement;
    bool by_sp = shape->base == ENCODED_SP && offset == sweep->frame_size;
    bool by_fp = sweep->has_frame_pointer && shape->base == ENCODED_FP && offset == WORD;
    if (!by_sp && !by_fp)
        return false;
    const struct unwind_rule *rule = rule_table_get(&sweep->list->rules, address);
    return rule->kind == RULE_NONE ||
           (rule->frame_address.kind == PLACE_RELATIVE &&
            rule->frame_address.offset == offset + WORD &&
            rule->frame_address.base == (by_sp ? REGISTER_SP : REGISTER_FP));
}

static void note_instruction(struct sweep *sweep, uint64_t address,
                             const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    bool is_filler =
        shape->mnemonic == ZYDIS_MNEMONIC_NOP || shape->mnemonic == ZYDIS_MNEMONIC_INT3;
    if (sweep->is_unreachable && is_filler &&
        (!sweep->function || shape->length >= SHORTEST_INNER_PADDING)) {
        for (uint64_t at = address; at < facts->end; at++)
            mark(sweep->survey, at, MARK_PADDING);
        return;
    }
    if (sweep->is_unreachable)
        mark(sweep->survey, address, MARK_TARGET);
    sweep->is_unreachable = facts->shape.flow == FLOW_JUMP || facts->shape.flow == FLOW_STOP;
    if (facts->shape.has_target)
        note_branch(sweep, facts);
    if (facts->shape.flow == FLOW_CALL)
        mark(sweep->survey, facts->end, MARK_TARGET);
    if (!sweep->function)
        return;
    sweep->has_indirect_jump |=
        facts->shape.flow == FLOW_JUMP && !facts->shape.has_target && !facts->shape.is_pc_relative;
    if (shape->is_pc_relative && shape->mnemonic == ZYDIS_MNEMONIC_LEA)
        vector_push(&sweep->tables, facts->target);
    else if (shape->displacement_size == sizeof(uint32_t) && shape->scale == WORD)
        vector_push(&sweep->tables, (uint64_t)facts->displacement);
    else if (shape->mnemonic == ZYDIS_MNEMONIC_MOV && shape->immediate_size >= sizeof(uint32_t))
        vector_push(&sweep->tables, (uint64_t)facts->immediate);
    if (!sweep->function->refusal && loads_return_address(sweep, address, facts)) {
        sweep->function->role = ROLE_READS_RETURN_ADDRESS;
        sweep->function->refusal = READS_RETURN_ADDRESS;
    }
    follow_frame(sweep, facts);
}

/* Whether note_instruction would learn nothing from it. Most are such. */
bool instruction_is_dull(const struct instruction_shape *shape)
{
    ZydisMnemonic mnemonic = shape->mnemonic;
    if (shape->flow != FLOW_ON || shape->scale == WORD || shape->second_register == ENCODED_SP)
        return false;
    if (mnemonic == ZYDIS_MNEMONIC_MOV)
        return shape->immediate_size < sizeof(uint32_t) && shape->first_register != ENCODED_SP &&
               !(shape->opcode == OPCODE_LOAD &&
                 (shape->base == ENCODED_SP || shape->base == ENCODED_FP));
    return !(mnemonic == ZYDIS_MNEMONIC_LEA && shape->is_pc_relative) &&
           mnemonic != ZYDIS_MNEMONIC_PUSH && mnemonic != ZYDIS_MNEMONIC_POP;
}

static void sweep_range(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct cursor rest = elf_file_at(sweep->survey->file, start);
    struct cursor code = cursor_take(&rest, LESSER(end - start, cursor_left(&rest)));
    struct instruction_facts facts;
    for (uint64_t address = start; cursor_left(&code); address = facts.end) {
        size_t skipped =
            sweep->is_unreachable ? 0 : instruction_skip_dull(sweep->survey->reader, code);
        address += skipped;
        code.at += skipped;
        if (!cursor_left(&code))
            break;
        if (instruction_read(sweep->survey->reader, code, address, &facts)) {
            note_instruction(sweep, address, &facts);
        } else {
            facts.end = address + 1;
            sweep->is_unreachable = false;
        }
        code.at += facts.end - address;
    }
}

/* Any address that it takes may be a label, or a table of offsets or addresses of labels. */
static void mark_indirect_targets(struct sweep *sweep)
{
    const struct code_function *function = sweep->function;
    vector_each (table, &sweep->tables) {
        if (*table > function->start && *table < function->end)
            mark(sweep->survey, *table, MARK_TARGET);
        for (int is_absolute = 0; is_absolute < 2; is_absolute++) {
            struct cursor entries = elf_file_at(sweep->survey->file, *table);
            for (int i = 0; i < MAX_TABLE_ENTRIES; i++) {
                uint64_t target = is_absolute ? cursor_u64(&entries)
                                              : *table + (uint64_t)(int32_t)cursor_u32(&entries);
                if (entries.failed || target < sweep->survey->start || target >= sweep->survey->end)
                    break;
                if (target > function->start && target < function->end)
                    mark(sweep->survey, target, MARK_TARGET);
            }
        }
    }
}

static void sweep_function(struct sweep *sweep, struct code_function *function)
{
    sweep->function = function;
    sweep->frame_size = sweep->largest_frame = 0;
    sweep->is_unreachable = sweep->has_frame_pointer = sweep->has_indirect_jump = false;
    sweep->tables.count = 0;
    mark(sweep->survey, function->start, MARK_TARGET);
    sweep_range(sweep, function->start, function->end);
    if (sweep->has_indirect_jump)
        mark_indirect_targets(sweep);
    sweep->function = NULL;
}

/* Such as the labels in a table for a computed goto. */
static void mark_relocated_addresses(struct code_survey *survey)
{
    elf_each (entry, survey->file->elf, ELF_RELOCATIONS, .only_section = ".rela.dyn")
        if (GELF_R_TYPE(entry.relocation.r_info) == R_X86_64_RELATIVE)
            mark(survey, (uint64_t)entry.relocation.r_addend, MARK_TARGET);
}

void code_survey_init(struct code_survey *survey, struct function_list *list,
                      struct instruction_reader *reader)
{
    *survey = (struct code_survey){.reader = reader,
                                   .file = &list->file,
                                   .start = list->functions.items[0].start,
                                   .end = vector_last(&list->functions).end + MAX_TRAILING_PADDING};
    survey->marks = must_calloc(survey->end - survey->start, 1);
    struct sweep sweep = {.survey = survey, .list = list};
    vector_each (function, &list->functions) {
        sweep_function(&sweep, function);
        bool is_last = function == &vector_last(&list->functions);
        sweep_range(&sweep, function->end, is_last ? survey->end : function[1].start);
    }
    vector_free(&sweep.tables);
    mark_relocated_addresses(survey);
}

void code_survey_deinit(struct code_survey *survey)
{
    free(survey->marks);
}
