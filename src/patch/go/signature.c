#include "patch/go/signature.h"

#include <dwarf.h>

enum {
    MAX_VALUES = 64,
    MAX_TYPE_DEPTH = 32,
    MAX_SHOWN_DEPTH = 2,
    WORD = 8,
    FIRST_WITH_RECEIVER_BEFORE_DICTIONARY = 20,
    GO_KIND_ATTRIBUTE = 0x2900,
};

/* How a type would be passed. */
struct footprint {
    uint64_t size;
    uint64_t alignment;
    unsigned words;
    unsigned floats;
    bool needs_stack;
};

struct parameter {
    struct go_value value;
    struct footprint footprint;
    Dwarf_Die die;
};

/* Where a value starts: in the next free registers, or at an offset among the stack's arguments. */
struct position {
    bool is_on_stack;
    unsigned words;
    unsigned floats;
    uint64_t stack;
};

static bool find_type(Dwarf_Die *owner, Dwarf_Die *type)
{
    return die_follow(owner, DW_AT_type, type) && dwarf_peel_type(type, type) >= 0;
}

static void add_footprint(struct footprint *whole, struct footprint part)
{
    whole->alignment = GREATER(whole->alignment, part.alignment);
    whole->words += part.words;
    whole->floats += part.floats;
    whole->needs_stack |= part.needs_stack;
}

static struct footprint footprint_of(Dwarf_Die *owner, int depth)
{
    Dwarf_Die type;
    if (depth > MAX_TYPE_DEPTH || !find_type(owner, &type))
        return (struct footprint){.alignment = 1, .needs_stack = true};
    struct footprint footprint = {.size = die_number(&type, DW_AT_byte_size), .alignment = 1};
    Dwarf_Word encoding = die_number(&type, DW_AT_encoding);
    Dwarf_Die member;
    switch (dwarf_tag(&type)) {
    case DW_TAG_base_type:
        footprint.floats = encoding == DW_ATE_complex_float ? 2 : encoding == DW_ATE_float;
        footprint.words = !footprint.floats;
        footprint.alignment = GREATER(footprint.size / GREATER(footprint.floats, 1), 1);
        return footprint;
    case DW_TAG_structure_type:
        for (int last = dwarf_child(&type, &member); last == 0;
             last = dwarf_siblingof(&member, &member))
            add_footprint(&footprint, footprint_of(&member, depth + 1));
        return footprint;
    case DW_TAG_array_type: {
        struct footprint element = footprint_of(&type, depth + 1);
        footprint.alignment = element.alignment;
        if (footprint.size)
            add_footprint(&footprint, element);
        footprint.needs_stack |= footprint.size > element.size;
        return footprint;
    }
    default:
        return (struct footprint){.size = WORD, .alignment = WORD, .words = 1};
    }
}

static enum go_value_kind kind_of(Dwarf_Die *type)
{
    static const enum go_value_kind by_encoding[] = {[DW_ATE_boolean] = GO_BOOLEAN,
                                                     [DW_ATE_float] = GO_REAL,
                                                     [DW_ATE_signed] = GO_SIGNED,
                                                     [DW_ATE_unsigned] = GO_UNSIGNED};
    Dwarf_Word encoding = die_number(type, DW_AT_encoding);
    const char *name = dwarf_diename(type) ?: "";
    switch (dwarf_tag(type)) {
    case DW_TAG_base_type:
        if (strcmp(name, "time.Duration") == 0)
            return GO_DURATION;
        return encoding < COUNT_OF(by_encoding) && die_number(type, DW_AT_byte_size) <= WORD
                   ? by_encoding[encoding]
                   : GO_OTHER;
    case DW_TAG_pointer_type:
    case DW_TAG_subroutine_type:
        return GO_POINTER;
    default:
        return die_number(type, GO_KIND_ATTRIBUTE) == GO_KIND_STRING  ? GO_STRING
               : die_number(type, GO_KIND_ATTRIBUTE) == GO_KIND_SLICE ? GO_SLICE
               : strcmp(name, "runtime.iface") == 0                   ? GO_INTERFACE
               : strcmp(name, "runtime.eface") == 0                   ? GO_ANY
                                                                      : GO_OTHER;
    }
}

static const char *name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute)) ?: "";
}

static struct parameter describe_parameter(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    struct parameter parameter = {{name_of(die), ""}, footprint_of(die, 0), *die};
    struct go_value *value = &parameter.value;
    dwarf_formflag(dwarf_attr_integrate(die, DW_AT_variable_parameter, &attribute),
                   &value->is_result);
    Dwarf_Die type, pointer, element;
    if (!find_type(die, &type))
        return parameter;
    value->type_name = name_of(&type);
    value->kind = (uint8_t)kind_of(&type);
    value->size = (uint8_t)LESSER(parameter.footprint.size, WORD);
    if (value->kind == GO_SLICE && dwarf_child(&type, &element) == 0 &&
        find_type(&element, &pointer) && find_type(&pointer, &element)) {
        value->element_kind = (uint8_t)kind_of(&element);
        value->element_size = (uint8_t)LESSER(footprint_of(&pointer, 0).size, WORD);
    }
    return parameter;
}

struct go_value go_value_describe(Dwarf_Die *die)
{
    return describe_parameter(die).value;
}

static uint64_t aligned(uint64_t offset, uint64_t alignment)
{
    return (offset + alignment - 1) / alignment * alignment;
}

static void place(struct go_value *value, const struct footprint *needs, struct position at)
{
    if (!at.is_on_stack) {
        value->place = needs->words ? IN_WORD : IN_FLOAT;
        value->index = (uint8_t)(needs->words ? at.words : at.floats);
        value->shift = 0;
        return;
    }
    bool is_captured = needs->size && at.stack + needs->size <= GO_STACK_WORDS * WORD;
    value->place = is_captured ? IN_WORD : IN_UNKNOWN_PLACE;
    value->index = is_captured ? (uint8_t)(GO_ARGUMENT_REGISTERS + at.stack / WORD) : 0;
    value->shift = at.stack % WORD;
}

/* In registers, each field takes the next that are free. */
static void place_fields(struct arena *arena, struct parameter *whole, struct position at,
                         int depth)
{
    struct go_value *value = &whole->value;
    Dwarf_Die type, member;
    if (value->kind != GO_OTHER || depth == MAX_SHOWN_DEPTH || !find_type(&whole->die, &type) ||
        dwarf_tag(&type) != DW_TAG_structure_type)
        return;
    struct go_value *fields = arena_alloc(arena, MAX_SHOWN_FIELDS * sizeof *fields);
    uint64_t start = at.stack;
    value->fields = fields;
    for (int last = dwarf_child(&type, &member); last == 0 && !value->has_more_fields;
         last = dwarf_siblingof(&member, &member)) {
        struct parameter field = describe_parameter(&member);
        if (!field.footprint.size)
            continue;
        at.stack = start + die_number(&member, DW_AT_data_member_location);
        value->has_more_fields = value->field_count == MAX_SHOWN_FIELDS;
        if (!value->has_more_fields) {
            place(&field.value, &field.footprint, at);
            place_fields(arena, &field, at, depth + 1);
            fields[value->field_count++] = field.value;
        }
        at.words += field.footprint.words;
        at.floats += field.footprint.floats;
    }
}

/*
 * Finds each one's position. Returns the size of the arguments' frame: those on the stack, then
 * room to spill the rest.
 */
static uint64_t lay_out(const struct parameter *parameters, size_t count,
                        struct position *positions, uint16_t *stack_words)
{
    uint64_t stack = 0;
    uint64_t spill = 0;
    for (int of_results = 0; of_results < 2; of_results++) {
        struct position next = {0};
        for (size_t i = 0; i < count; i++) {
            const struct footprint *needs = &parameters[i].footprint;
            if (parameters[i].value.is_result != of_results)
                continue;
            if (needs->size && !needs->needs_stack &&
                next.words + needs->words <= GO_ARGUMENT_REGISTERS &&
                next.floats + needs->floats <= GO_FLOAT_REGISTERS) {
                positions[i] = next;
                next.words += needs->words;
                next.floats += needs->floats;
                spill = of_results ? spill : aligned(spill, needs->alignment) + needs->size;
                continue;
            }
            stack = aligned(stack, needs->alignment);
            positions[i] = (struct position){.is_on_stack = true, .stack = stack};
            stack += needs->size;
        }
        stack = aligned(stack, WORD);
    }
    *stack_words = (uint16_t)LESSER(stack / WORD, GO_STACK_WORDS);
    return stack + aligned(spill, WORD);
}

/* A generic function takes a dictionary that DWARF does not list. */
static size_t add_dictionary(struct parameter *parameters, size_t count,
                             const struct go_program *program, const char *symbol)
{
    size_t at = count && program->release->minor >= FIRST_WITH_RECEIVER_BEFORE_DICTIONARY &&
                !text_ends_with(text_of(symbol), "]");
    memmove(parameters + at + 1, parameters + at, (count - at) * sizeof *parameters);
    parameters[at] = (struct parameter){{".dict"}, {.size = WORD, .alignment = WORD, .words = 1}};
    return count + 1;
}

/* DWARF has some results twice. */
static bool is_listed(const struct parameter *parameters, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(parameters[i].value.name, name) == 0 && strcmp(name, "_") != 0)
            return true;
    return false;
}

struct go_signature *go_signature_create(struct arena *arena, Dwarf_Die *die,
                                         const struct go_program *program,
                                         const struct go_function *function)
{
    struct parameter parameters[MAX_VALUES + 1];
    size_t count = 0;
    Dwarf_Die child;
    for (int last = dwarf_child(die, &child); last == 0 && count < MAX_VALUES;
         last = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        parameters[count] = describe_parameter(&child);
        count += !is_listed(parameters, count, parameters[count].value.name);
    }
    struct position positions[COUNT_OF(parameters)] = {0};
    uint16_t stack_words;
    bool is_certain =
        lay_out(parameters, count, positions, &stack_words) == function->arguments_size;
    if (!is_certain && strchr(function->name, '[')) {
        count = add_dictionary(parameters, count, program, function->name);
        is_certain =
            lay_out(parameters, count, positions, &stack_words) == function->arguments_size;
    }
    struct go_signature *signature =
        arena_alloc(arena, sizeof *signature + count * sizeof *signature->values);
    *signature =
        (struct go_signature){.program = program, .stack_words = is_certain ? stack_words : 0};
    signature->hides_first = count && parameters[0].value.name[0] == '.';
    for (size_t i = 0; i < count; i++) {
        if (parameters[i].value.name[0] == '.')
            continue;
        if (is_certain) {
            place(&parameters[i].value, &parameters[i].footprint, positions[i]);
            place_fields(arena, &parameters[i], positions[i], 0);
        }
        signature->values[signature->count++] = parameters[i].value;
    }
    return signature;
}

static void ask_for_peeks(const struct go_value *value, struct go_site *site)
{
    if (value->place == IN_WORD &&
        (value->is_indirect || value->kind == GO_STRING || value->kind == GO_SLICE))
        site->call.strings |= 1U << value->index;
    else if (value->place == IN_WORD && value->kind >= GO_INTERFACE)
        site->interfaces |= 1U << value->index;
    for (size_t i = 0; i < value->field_count; i++)
        ask_for_peeks(&value->fields[i], site);
}

void go_signature_describe_sites(const struct go_signature *signature, struct go_site *entry,
                                 struct go_site *exit)
{
    for (const struct go_value *value = signature->values;
         value < signature->values + signature->count; value++) {
        struct go_site *site = value->is_result ? exit : entry;
        site->call.flags |= value->is_result ? SITE_HAS_RESULT : SITE_HAS_ARGUMENTS;
        site->call.stack_words = signature->stack_words;
        ask_for_peeks(value, site);
    }
}
