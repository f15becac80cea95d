#include "patch/entrances.h"

#include "patch/instruction_x86_64.h"
#include "symbols/function_bounds.h"

enum {
    ENCODED_R11 = 11,
    OPCODE_STORE = 0x89,
    OPCODE_LOAD = 0x8b,
};

struct sweep {
    struct entrances *entrances;
    const struct elf_file *file;
    range_vector functions;
    struct instruction_reader reader;
    bool has_fixed_addresses;
    struct address_range function; /* empty between functions */
    struct entrance running_on;    /* the last instruction, if control passes to the next */
};

static void add(struct sweep *sweep, uint64_t target, struct entrance entrance)
{
    if (target < sweep->functions.items[0].start || target >= vector_last(&sweep->functions).end)
        return;
    const struct address_range *function = vector_find_range(&sweep->functions, target);
    if (!function)
        return;
    entrance.function = function->start;
    entrance.is_to_start = target == function->start;
    /* A pointer into a function is a label's, to which only that function jumps. */
    if (entrance.is_to_start || entrance.kind != ENTRANCE_POINTER)
        vector_push(&sweep->entrances->list, entrance);
}

/*
 * A function with a frame pointer addresses its variables through that, and takes the value of the
 * stack pointer only to return it from alloca. r11 is the limit of a loop that probes a new frame.
 */
static bool may_resize_frame(const struct instruction_shape *shape)
{
    switch (shape->mnemonic) {
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_SUB:
        return shape->second_register == ENCODED_SP &&
               (shape->mnemonic == ZYDIS_MNEMONIC_AND || !shape->immediate_size);
    case ZYDIS_MNEMONIC_LEA:
        return shape->base == ENCODED_SP && shape->first_register != ENCODED_R11;
    case ZYDIS_MNEMONIC_MOV:
        if (shape->opcode == OPCODE_LOAD)
            return shape->second_register == ENCODED_SP && shape->first_register != ENCODED_FP;
        return shape->opcode == OPCODE_STORE && shape->first_register == ENCODED_SP &&
               shape->second_register != ENCODED_FP && shape->second_register != ENCODED_R11;
    default:
        return false;
    }
}

static void note_instruction(struct sweep *sweep, uint64_t address,
                             const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    struct entrance entrance = {.site = address,
                                .source = sweep->function.start,
                                .length = shape->length,
                                .kind = ENTRANCE_POINTER};
    if (shape->is_pc_relative)
        add(sweep, facts->target, entrance);
    if (sweep->has_fixed_addresses && !shape->has_target) {
        add(sweep, (uint64_t)facts->immediate, entrance);
        add(sweep, (uint64_t)facts->displacement, entrance);
    }
    entrance.kind = shape->flow == FLOW_CALL ? ENTRANCE_CALL : ENTRANCE_JUMP;
    bool stays = entrance.kind == ENTRANCE_JUMP && facts->target >= sweep->function.start &&
                 facts->target < sweep->function.end;
    if (shape->has_target && !stays)
        add(sweep, facts->target, entrance);
    if (sweep->function.start && may_resize_frame(shape))
        map_insert(&sweep->entrances->resizing, sweep->function.start);

    /* A call that ends a function does not return. Zeroes pad sections, and decode as an add. */
    bool is_padding = shape->mnemonic == ZYDIS_MNEMONIC_NOP ||
                      (shape->mnemonic == ZYDIS_MNEMONIC_ADD && !shape->opcode);
    bool runs_on = (shape->flow == FLOW_ON || shape->flow == FLOW_BRANCH) &&
                   shape->mnemonic != ZYDIS_MNEMONIC_INT3;
    if (!is_padding)
        sweep->running_on = runs_on ? entrance : (struct entrance){0};
}

static void sweep_range(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct cursor rest = elf_file_at(sweep->file, start);
    struct cursor code = cursor_take(&rest, LESSER(end - start, cursor_left(&rest)));
    struct instruction_facts facts;
    for (uint64_t address = start; cursor_left(&code); address = facts.end) {
        if (instruction_read(&sweep->reader, code, address, &facts))
            note_instruction(sweep, address, &facts);
        else
            facts.end = address + 1;
        code.at += facts.end - address;
    }
}

/* Starting again at each function keeps data among the code from hiding later instructions. */
static void sweep_segment(struct sweep *sweep, const struct elf_segment *segment)
{
    uint64_t swept = segment->start;
    vector_each (function, &sweep->functions) {
        if (function->start < segment->start || function->start >= segment->end)
            continue;
        if (swept < function->start)
            sweep_range(sweep, swept, function->start);
        if (sweep->running_on.site)
            add(sweep, function->start, sweep->running_on);
        sweep->function = *function;
        sweep_range(sweep, function->start, function->end);
        sweep->function = (struct address_range){0};
        swept = GREATER(swept, function->end);
    }
    if (swept < segment->end)
        sweep_range(sweep, swept, segment->end);
}

/*
 * The relocations and the dynamic symbols are loaded too, so this finds what they hold. Only a
 * pointer that needs no relocation can hide in a packed struct.
 */
static void search_segment(struct sweep *sweep, const struct elf_segment *segment)
{
    size_t step = sweep->has_fixed_addresses ? 1 : sizeof(uint64_t);
    struct cursor bytes = elf_file_at(sweep->file, segment->start);
    for (size_t at = -segment->start % step; at + sizeof(uint64_t) <= cursor_left(&bytes);
         at += step) {
        uint64_t word;
        memcpy(&word, bytes.at + at, sizeof word);
        add(sweep, word, (struct entrance){.kind = ENTRANCE_POINTER});
    }
}

static int compare_entrances(const void *left, const void *right)
{
    const struct entrance *a = left;
    const struct entrance *b = right;
    return COMPARE(a->function, b->function) ?: COMPARE(a->site, b->site);
}

void entrances_find(struct entrances *entrances, const struct elf_file *file)
{
    *entrances = (struct entrances){0};
    struct sweep sweep = {.entrances = entrances,
                          .file = file,
                          .has_fixed_addresses = file->header.e_type == ET_EXEC};
    function_bounds_read(file, &sweep.functions);
    if (!sweep.functions.count)
        return;
    vector_each (segment, &file->segments) {
        if (segment->executable)
            sweep_segment(&sweep, segment);
        search_segment(&sweep, segment);
    }
    vector_sort(&entrances->list, compare_entrances);
    instruction_reader_deinit(&sweep.reader);
    vector_free(&sweep.functions);
}
