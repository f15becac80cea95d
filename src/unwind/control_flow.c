#include "unwind/control_flow.h"

#include "processor/processor.h"

enum {
    MAX_INSTRUCTIONS = 20000,
    /* Callees are looked into only this far, so that one question cannot decode a whole file. */
    MAX_CALL_DEPTH = 3,
};

static register_set scratch_registers(void)
{
    return (REGISTER_BIT(REGISTER_PC) - 1) &
           ~(host_processor->preserved_registers | REGISTER_BIT(REGISTER_SP));
}

static struct call_effect unknown_effect(void)
{
    return (struct call_effect){.returns = PERHAPS, .clobbered = scratch_registers()};
}

struct code_range {
    uint64_t start;
    uint64_t end;
};

typedef VECTOR(struct code_range) code_range_vector;

struct function_summary {
    bool knows_effect;
    struct call_effect effect;
    bool knows_ranges;
    bool has_unknown_jump;
    code_range_vector ranges;
};

static bool never_returns(const char *name)
{
    static const char *const names[] = {"abort",
                                        "exit",
                                        "_exit",
                                        "_Exit",
                                        "quick_exit",
                                        "pthread_exit",
                                        "thrd_exit",
                                        "err",
                                        "errx",
                                        "verr",
                                        "verrx",
                                        "longjmp",
                                        "_longjmp",
                                        "siglongjmp",
                                        "__longjmp_chk",
                                        "__assert_fail",
                                        "__assert_perror_fail",
                                        "__stack_chk_fail",
                                        "__chk_fail",
                                        "__fortify_fail",
                                        "__libc_start_main",
                                        "_Unwind_Resume",
                                        "__cxa_throw",
                                        "__cxa_rethrow",
                                        "__cxa_bad_cast",
                                        "__cxa_bad_typeid",
                                        "__cxa_call_unexpected",
                                        "__cxa_throw_bad_array_new_length",
                                        "_ZSt9terminatev"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return HAS_PREFIX(name, "_ZSt") && strstr(name, "__throw_");
}

static void read_imports(struct control_flow *graph)
{
    graph->has_read_imports = true;
    elf_each (entry, graph->file->elf, ELF_RELOCATIONS) {
        const char *name = elf_relocation_name(&entry);
        if (*name && never_returns(name))
            map_insert(&graph->no_return_slots, entry.relocation.r_offset);
    }
}

static enum certainty import_returns(struct control_flow *graph, uint64_t slot)
{
    if (!graph->has_read_imports)
        read_imports(graph);
    return slot && map_find(&graph->no_return_slots, slot) ? CERTAINLY_NOT : PERHAPS;
}

static struct function_summary *summary_of(struct control_flow *graph, uint64_t entry)
{
    struct map_entry *known = map_insert(&graph->functions, entry);
    if (!known->pointer)
        known->pointer = must_calloc(1, sizeof(struct function_summary));
    return known->pointer;
}

/*
 * A function returns for certain only if all its callees do. One that can abort may be called just
 * so that it does, and the compiler then puts another function's code after the call.
 */
// NOLINTNEXTLINE(misc-no-recursion): MAX_CALL_DEPTH bounds it
static struct call_effect find_effect(struct control_flow *graph, uint64_t entry)
{
    CLEANUP(map_deinit) struct map visited = {0};
    AUTO_VECTOR u64_vector pending = {0};
    register_set written = 0;
    bool may_return = false, is_in_doubt = false;
    vector_push(&pending, entry);
    while (pending.count && !(may_return && is_in_doubt)) {
        uint64_t address = pending.items[--pending.count];
        if (map_insert(&visited, address)->number++)
            continue;
        if (visited.count > MAX_INSTRUCTIONS)
            return unknown_effect();
        struct flow flow = symbolic_execute(graph->file, address, NULL);
        bool goes_on = flow.kind == FLOW_BRANCH || flow.kind == FLOW_NEXT;
        written |= flow.written;
        may_return |= flow.kind == FLOW_RETURN;
        is_in_doubt |= flow.kind == FLOW_STOP;
        if (flow.kind == FLOW_IMPORT_JUMP || flow.kind == FLOW_COMPUTED_JUMP) {
            may_return |= import_returns(graph, flow.slot) != CERTAINLY_NOT;
            is_in_doubt = true;
        } else if (flow.kind == FLOW_CALL) {
            struct call_effect callee = control_flow_call_effect(graph, flow);
            written |= callee.clobbered;
            goes_on = callee.returns != CERTAINLY_NOT;
            is_in_doubt |= callee.returns != CERTAINLY;
        } else if (flow.kind == FLOW_BRANCH || flow.kind == FLOW_JUMP) {
            vector_push(&pending, flow.target);
        }
        if (goes_on)
            vector_push(&pending, flow.next);
    }
    if (!may_return)
        return (struct call_effect){.returns = CERTAINLY_NOT};
    return is_in_doubt ? unknown_effect()
                       : (struct call_effect){.returns = CERTAINLY,
                                              .clobbered = (written | REGISTER_BIT(REGISTER_LINK)) &
                                                           scratch_registers()};
}

// NOLINTNEXTLINE(misc-no-recursion)
struct call_effect control_flow_call_effect(struct control_flow *graph, struct flow call)
{
    struct call_effect effect = unknown_effect();
    if (call.target) {
        struct function_summary *summary = summary_of(graph, call.target);
        if (!summary->knows_effect && graph->depth < MAX_CALL_DEPTH) {
            summary->knows_effect = true;
            summary->effect = unknown_effect(); /* for when it calls itself */
            graph->depth++;
            summary->effect = find_effect(graph, call.target);
            graph->depth--;
        }
        effect = summary->knows_effect ? summary->effect : unknown_effect();
    } else {
        effect.returns = import_returns(graph, call.slot);
    }
    if (effect.returns == PERHAPS && symbolic_function_follows(graph->file, call.next))
        effect.returns = CERTAINLY_NOT;
    return effect;
}

static void find_ranges(struct control_flow *graph, uint64_t entry,
                        struct function_summary *summary)
{
    CLEANUP(map_deinit) struct map visited = {0};
    AUTO_VECTOR u64_vector pending = {0};
    summary->knows_ranges = true;
    vector_push(&pending, entry);
    while (pending.count && visited.count < MAX_INSTRUCTIONS) {
        uint64_t address = pending.items[--pending.count];
        if (map_insert(&visited, address)->number++)
            continue;
        struct flow flow = symbolic_execute(graph->file, address, NULL);
        if (summary->ranges.count && vector_last(&summary->ranges).end == address)
            vector_last(&summary->ranges).end = flow.next;
        else
            vector_push(&summary->ranges, {.start = address, .end = flow.next});
        if (flow.kind == FLOW_BRANCH || flow.kind == FLOW_JUMP)
            vector_push(&pending, flow.target);
        if (flow.kind == FLOW_BRANCH || flow.kind == FLOW_NEXT || flow.kind == FLOW_CALL)
            vector_push(&pending, flow.next);
        summary->has_unknown_jump |=
            flow.kind == FLOW_IMPORT_JUMP || flow.kind == FLOW_COMPUTED_JUMP;
    }
    summary->has_unknown_jump |= pending.count > 0;
}

enum certainty control_flow_reaches(struct control_flow *graph, uint64_t entry, uint64_t address)
{
    struct function_summary *summary = summary_of(graph, entry);
    if (!summary->knows_ranges)
        find_ranges(graph, entry, summary);
    vector_each (range, &summary->ranges)
        if (address >= range->start && address < range->end)
            return CERTAINLY;
    return summary->has_unknown_jump ? PERHAPS : CERTAINLY_NOT;
}

struct control_flow *control_flow_new(const struct elf_file *file)
{
    struct control_flow *graph = must_calloc(1, sizeof *graph);
    graph->file = file;
    return graph;
}

void control_flow_free(struct control_flow *graph)
{
    if (!graph)
        return;
    map_each (entry, &graph->functions) {
        struct function_summary *summary = entry->pointer;
        vector_free(&summary->ranges);
        free(summary);
    }
    map_deinit(&graph->functions);
    map_deinit(&graph->no_return_slots);
    free(graph);
}
