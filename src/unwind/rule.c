#include "unwind/rule.h"

#include <dwarf.h>

#include "processor/processor.h"
#include "unwind/control_flow.h"

enum {
    /* The dynamic loader's first instructions have no unwind entry, and are no longer than this. */
    ENTRY_CODE_SIZE = 96,
    LONGEST_THREAD_EXIT = 4, /* in instructions */
};

void rule_table_init(struct rule_table *table, const struct elf_file *file)
{
    *table = (struct rule_table){.file = file, .control_flow = control_flow_new(file)};
    if (!processor_runs(host_processor, file))
        return;
    table->eh_frame = dwarf_getcfi_elf(file->elf);
    go_table_init(&table->go, file);
}

static struct place expression_place(struct arena *arena, enum place_kind kind,
                                     const Dwarf_Op *operations, size_t count)
{
    if (count > UINT8_MAX)
        return (struct place){.kind = PLACE_UNKNOWN};
    return (struct place){.kind = (uint8_t)kind,
                          .operation_count = (uint8_t)count,
                          .operations = arena_copy(arena, operations, count * sizeof *operations)};
}

static struct place relative_place(uint64_t base, uint64_t offset)
{
    if (base >= REGISTER_COUNT)
        return (struct place){.kind = PLACE_UNKNOWN};
    return (struct place){.kind = PLACE_RELATIVE, .base = (uint8_t)base, .offset = (int64_t)offset};
}

/* libdw gives every rule as an expression. The usual ones get a form that is quick to apply. */
static struct place register_place(struct arena *arena, const Dwarf_Op *operations, size_t count)
{
    if (count == 1 && operations[0].atom == DW_OP_regx)
        return relative_place(operations[0].number, 0);
    if (count == 1 && operations[0].atom == DW_OP_call_frame_cfa)
        return (struct place){.kind = PLACE_SAVED};
    if (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
        operations[1].atom == DW_OP_plus_uconst)
        return (struct place){.kind = PLACE_SAVED, .offset = (int64_t)operations[1].number};
    if (operations[count - 1].atom == DW_OP_stack_value)
        return expression_place(arena, PLACE_COMPUTED, operations, count - 1);
    return expression_place(arena, PLACE_SAVED_BY_CODE, operations, count);
}

static bool is_frame_address(const Dwarf_Op *operations, size_t count)
{
    return count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
           operations[1].atom == DW_OP_stack_value;
}

static void describe_frame(struct arena *arena, Dwarf_Frame *frame, struct unwind_rule *rule)
{
    Dwarf_Op *operations;
    size_t count;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &rule->returns_from_signal);
    if (return_column < 0 ||
        (return_column != host_processor->return_address_column && !HAS_LINK_REGISTER) ||
        dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return;
    rule->interrupts_caller = rule->returns_from_signal;
    rule->frame_address = count == 1 && operations[0].atom == DW_OP_bregx
                              ? relative_place(operations[0].number, operations[0].number2)
                              : expression_place(arena, PLACE_COMPUTED, operations, count);
    rule->kind = RULE_OUTERMOST; /* unless the return address has a place */
    for (int target = 0; target < REGISTER_COUNT; target++) {
        Dwarf_Op storage[3];
        int column = target == REGISTER_PC ? return_column : target;
        if (dwarf_frame_register(frame, column, storage, &operations, &count) != 0) {
            rule->kind = RULE_NONE;
            return;
        }
        /* libdw gives no operations for "same value", and an empty list for "undefined". */
        bool is_in_link = HAS_LINK_REGISTER && target == REGISTER_PC && !operations;
        /* With no rule, the calling convention says whether the register is kept. */
        if ((!count && !is_in_link) || (target == REGISTER_LINK && !rule->returns_from_signal) ||
            (target == REGISTER_SP && is_frame_address(operations, count)))
            continue;
        struct place place = is_in_link ? relative_place(REGISTER_LINK, 0)
                                        : register_place(arena, operations, count);
        place.target = (uint8_t)target;
        rule->places[rule->place_count++] = place;
        if (target == REGISTER_PC)
            rule->kind = RULE_NATIVE;
    }
}

/* Where a program built with -g and -fno-asynchronous-unwind-tables has its rules. */
static Dwarf_CFI *debug_frame(struct rule_table *table)
{
    GElf_Shdr header;
    if (!table->tried_debug_frame && !table->go.file &&
        elf_file_section(table->file, ".debug_frame", &header))
        error_free(dwarf_file_init_frames(&table->debug_frame, table->file));
    table->tried_debug_frame = true;
    return dwarf_getcfi(table->debug_frame.dwarf);
}

static void describe_signal_return(struct unwind_rule *rule)
{
    rule->kind = RULE_NATIVE;
    rule->returns_from_signal = rule->interrupts_caller = true;
    rule->frame_address = relative_place(REGISTER_SP, 0);
    for (unsigned target = 0; target < REGISTER_COUNT; target++)
        rule->places[rule->place_count++] =
            (struct place){.kind = PLACE_SAVED,
                           .target = (uint8_t)target,
                           .offset = (int64_t)host_processor->place_in_signal_frame(target)};
}

static bool is_entry_code(struct rule_table *table, uint64_t address)
{
    uint64_t entry = table->file->header.e_entry;
    return entry && address - entry < ENTRY_CODE_SIZE &&
           (!table->file->has_interpreter ||
            control_flow_reaches(table->control_flow, entry, address) == CERTAINLY);
}

/* As a new thread's first function does, in a libc that has no table for it. */
static bool exits_after_call(const struct elf_file *file, uint64_t return_address)
{
    struct symbolic_state state;
    symbolic_init(&state);
    struct flow flow = {.kind = FLOW_NEXT, .next = return_address};
    for (int i = 0; i < LONGEST_THREAD_EXIT && flow.kind == FLOW_NEXT; i++)
        flow = symbolic_execute(file, flow.next, &state);
    return flow.ends_thread && host_processor->follows_call(file, return_address);
}

static void describe_native(struct rule_table *table, uint64_t address, struct unwind_rule *rule)
{
    const struct elf_file *file = table->file;
    AUTO_FREE Dwarf_Frame *frame = NULL;
    if (host_processor->is_bare_signal_return(file, address)) {
        describe_signal_return(rule);
    } else if (dwarf_cfi_addrframe(table->eh_frame, address, &frame) == 0 ||
               dwarf_cfi_addrframe(debug_frame(table), address, &frame) == 0) {
        describe_frame(&table->arena, frame, rule);
    } else if (is_entry_code(table, address) || exits_after_call(file, address + 1)) {
        rule->kind = RULE_OUTERMOST;
    } else {
        rule->lacks_table = true;
    }
}

const struct unwind_rule *rule_table_get(struct rule_table *table, uint64_t address)
{
    const struct unwind_rule *known = map_pointer(&table->rules, address);
    if (known)
        return known;
    static const struct unwind_rule no_rule = {.kind = RULE_NONE, .ends_call = true};
    if (!processor_runs(host_processor, table->file) || elf_file_was_overwritten(table->file))
        return &no_rule;

    AUTO_FREE struct unwind_rule *rule =
        must_calloc(1, sizeof *rule + REGISTER_COUNT * sizeof *rule->places);
    if (rule_describe_go(table, address, rule)) {
        rule->ends_call = true; /* the runtime makes up return addresses */
    } else {
        describe_native(table, address, rule);
        rule->ends_call =
            rule->returns_from_signal || host_processor->follows_call(table->file, address + 1);
    }
    void *kept =
        arena_copy(&table->arena, rule, sizeof *rule + rule->place_count * sizeof *rule->places);
    map_insert(&table->rules, address)->pointer = kept;
    return kept;
}

struct address_range rule_table_function(struct rule_table *table, uint64_t address)
{
    if (elf_file_was_overwritten(table->file))
        return (struct address_range){0};
    if (table->file->eh_frame_header)
        return function_bounds_find(table->file, address);
    /* gcc -static leaves the index out. */
    if (!table->has_read_functions)
        function_bounds_read(table->file, &table->functions);
    table->has_read_functions = true;
    const struct address_range *function = vector_find_range(&table->functions, address);
    return function ? *function : (struct address_range){0};
}

void rule_table_deinit(struct rule_table *table)
{
    vector_free(&table->functions);
    dwarf_cfi_end(table->eh_frame);
    dwarf_file_deinit(&table->debug_frame);
    map_deinit(&table->rules);
    map_deinit(&table->inferred_rules);
    map_deinit(&table->frame_pointer_heights);
    map_deinit(&table->found_links);
    map_deinit(&table->closure_owners);
    control_flow_free(table->control_flow);
    arena_deinit(&table->arena);
}
