#include "unwind/link_search.h"

#include <sys/uio.h>

#include "processor/processor.h"
#include "unwind/symbolic.h"

enum {
    MAX_INSTRUCTIONS = 20000,
    MAX_CANDIDATES = 16,
    LARGEST_FRAME = 256 << 10,
    MAX_REMEMBERED = 1 << 16,
    /* Flags in the low bits of a return address, which is aligned. */
    IS_SETTLED = 1,
    IS_ONE_OF_SEVERAL = 2,
    FINDING_FLAGS = 3,
};

struct call {
    uint64_t return_address;
    uint64_t target;
};

typedef VECTOR(struct call) call_vector;

static const struct code_region *code_at(const struct walk *walk, uint64_t address)
{
    const struct code_region *region = vector_find_range(&walk->space->regions, address);
    return region && region->module && region->module->readable &&
                   !elf_file_was_overwritten(&region->module->file)
               ? region
               : NULL;
}

/* In the process's addresses, or 0. A GOT slot does not change once it is bound. */
static uint64_t destination(const struct walk *walk, const struct code_region *region,
                            uint64_t target, uint64_t slot)
{
    uint64_t bound = 0;
    if (slot)
        process_vm_readv(walk->snapshot->pid, &(struct iovec){&bound, sizeof bound}, 1,
                         &(struct iovec){(void *)(region->bias + slot), sizeof bound}, 1, 0);
    return target ? region->bias + target : without_signature(bound);
}

/*
 * Follows the jumps from `entry`, also into other modules. It returns whether they reach `goal`,
 * and lists the calls on the way unless `calls` is NULL.
 */
static bool explore(const struct walk *walk, uint64_t entry, uint64_t goal, call_vector *calls)
{
    CLEANUP(map_deinit) struct map visited = {0};
    AUTO_VECTOR u64_vector pending = {0};
    vector_push(&pending, entry);
    while (pending.count && visited.count < MAX_INSTRUCTIONS) {
        uint64_t address = pending.items[--pending.count];
        const struct code_region *region = code_at(walk, address);
        if (!region || map_insert(&visited, address)->number++)
            continue;
        if (address == goal)
            return true;
        const struct elf_file *file = &region->module->file;
        struct flow flow = symbolic_execute(file, address - region->bias, NULL);
        uint64_t target = destination(walk, region, flow.target, flow.slot);
        if (flow.kind == FLOW_CALL && calls && target)
            vector_push(calls, {.return_address = region->bias + flow.next, .target = target});
        if (flow.kind != FLOW_CALL && target)
            vector_push(&pending, target);
        if (flow.kind == FLOW_NEXT || flow.kind == FLOW_BRANCH ||
            (flow.kind == FLOW_CALL && !symbolic_function_follows(file, flow.next)))
            vector_push(&pending, region->bias + flow.next);
    }
    return false;
}

static const struct place *return_place(const struct unwind_rule *rule)
{
    for (size_t i = 0; rule->kind == RULE_NATIVE && i < rule->place_count; i++)
        if (rule->places[i].target == REGISTER_PC)
            return &rule->places[i];
    return NULL;
}

/* Whether the function that makes the call has its return address that far above its sp. */
static bool saves_link_at(const struct walk *walk, uint64_t return_address, uint64_t height)
{
    const struct code_region *region = code_at(walk, return_address - 1);
    struct rule_table *rules = &region->module->rules;
    uint64_t pc = return_address - region->bias, base = 0;
    const struct unwind_rule *rule = rule_table_get(rules, pc - 1);
    if (rule->kind == RULE_GO)
        return rule->go_frame_size > 0 && !height;
    rule = rule->lacks_table ? rule_table_infer(rules, pc, true) : rule;
    const struct place *saved = return_place(rule);
    if (!saved || saved->kind != PLACE_SAVED || rule->frame_address.kind != PLACE_RELATIVE)
        return false;
    if (rule->frame_address.base != REGISTER_SP &&
        !rule_table_frame_pointer(rules, pc, true, &base))
        return true; /* its frame's size varies */
    return base + (uint64_t)(rule->frame_address.offset + saved->offset) == height;
}

/* The return address of the call that leads to the walk's pc, with flags; or only IS_SETTLED. */
static uint64_t find_call(const struct walk *walk, uint64_t outer_return, uint64_t height)
{
    const struct code_region *region = code_at(walk, outer_return - 1);
    const struct elf_file *file = &region->module->file;
    AUTO_VECTOR call_vector calls = {0};
    explore(walk,
            destination(walk, region,
                        host_processor->call_target(file, outer_return - region->bias),
                        host_processor->call_slot(file, outer_return - region->bias)),
            0, &calls);
    CLEANUP(map_deinit) struct map reaches = {0};
    uint64_t found = IS_SETTLED;
    vector_each (call, &calls) {
        if (!saves_link_at(walk, call->return_address, height))
            continue;
        struct map_entry *known = map_insert(&reaches, call->target);
        if (!known->number)
            known->number =
                1U + explore(walk, call->target, walk->registers.values[REGISTER_PC], NULL);
        if (known->number > 1)
            found |= found == IS_SETTLED ? call->return_address : IS_ONE_OF_SEVERAL;
    }
    return found;
}

static uint64_t recall_or_find_call(const struct walk *walk, uint64_t outer_return, uint64_t height)
{
    struct map *findings = &vector_last(walk->frames).module->rules.found_links;
    uint64_t key = hash_pair(hash_pair(walk->registers.values[REGISTER_PC], outer_return), height);
    if (findings->count > MAX_REMEMBERED)
        map_deinit(findings);
    struct map_entry *known = map_insert(findings, key);
    return known->number = known->number ?: find_call(walk, outer_return, height);
}

static uint64_t return_address_at(const struct walk *walk, uint64_t slot)
{
    uint64_t word = 0;
    snapshot_read(walk->snapshot, slot, &word);
    word = without_signature(word);
    const struct code_region *region = code_at(walk, word - 1);
    return region && host_processor->follows_call(&region->module->file, word - region->bias) ? word
                                                                                              : 0;
}

/* A call through a pointer names no function. gcc at least puts a frame's record at its bottom. */
static bool pass_unknown_caller(struct walk *walk, uint64_t sp)
{
    uint64_t outer_return = return_address_at(walk, sp + WORD), record = 0;
    const struct code_region *region = code_at(walk, outer_return - 1);
    snapshot_read(walk->snapshot, sp, &record);
    if (!region || record - sp - 1 >= LARGEST_FRAME ||
        host_processor->call_target(&region->module->file, outer_return - region->bias))
        return false;
    vector_push(walk->frames, {.module = NULL, .address = 0});
    walk->registers.known = 0;
    register_write(&walk->registers, REGISTER_FP, record);
    register_write(&walk->registers, REGISTER_SP, sp + WORD + WORD);
    register_write(&walk->registers, REGISTER_PC, outer_return);
    walk->knows_only_record = true;
    return true;
}

static uint64_t function_start(const struct walk *walk, uint64_t address)
{
    struct go_function function;
    const struct code_region *region = code_at(walk, address);
    struct rule_table *rules = &region->module->rules;
    return go_table_function(&rules->go, address - region->bias, &function)
               ? function.entry
               : rule_table_function(rules, address - region->bias).start;
}

bool lacks_link(const struct walk *walk, const struct unwind_rule *rule)
{
    const struct place *place = return_place(rule);
    return walk->interrupted && !(walk->registers.known & REGISTER_BIT(REGISTER_LINK)) &&
           (place ? place->kind == PLACE_RELATIVE && place->base == REGISTER_LINK &&
                        rule->frame_address.kind == PLACE_RELATIVE &&
                        rule->frame_address.base == REGISTER_SP
                  : rule->kind == RULE_GO && !rule->go_frame_size);
}

enum link_finding find_link(struct walk *walk, const struct unwind_rule *rule)
{
    const struct snapshot *snapshot = walk->snapshot;
    uint64_t sp = walk->registers.values[REGISTER_SP] + (uint64_t)rule->frame_address.offset;
    uint64_t end = snapshot->stack_address + LESSER(snapshot->stack_size, LARGEST_FRAME);
    int tried = 0;
    if (sp < snapshot->stack_address) /* the copy is of another stack */
        return LINK_NOT_FOUND;
    for (uint64_t slot = sp; slot < end && tried < MAX_CANDIDATES; slot += WORD) {
        uint64_t outer_return = return_address_at(walk, slot);
        uint64_t found = outer_return ? recall_or_find_call(walk, outer_return, slot - sp) : 0;
        uint64_t link = found & ~(uint64_t)FINDING_FLAGS;
        tried += outer_return != 0;
        if (!link || !code_at(walk, link - 1))
            continue;
        register_write(&walk->registers, REGISTER_LINK, link);
        walk->stand_in_address = found & IS_ONE_OF_SEVERAL ? function_start(walk, link - 1) : 0;
        return LINK_FOUND;
    }
    if (pass_unknown_caller(walk, sp))
        return LINK_PASSED;
    if (!snapshot->ends_early && snapshot->stack_size < LARGEST_FRAME && tried < MAX_CANDIDATES)
        walk_stop(walk, TRUNCATED_PAST_COPY);
    return LINK_NOT_FOUND;
}
