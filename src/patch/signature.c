#include "patch/signature.h"

#include <dwarf.h>

enum {
    MAX_PARAMETERS = 64
};

static enum value_kind kind_of_base(Dwarf_Die *type, Dwarf_Word size)
{
    const char *name = dwarf_diename(type) ?: "";
    if (strcmp(name, "char") == 0 && size == 1) /* which has a sign on some processors only */
        return VALUE_CHARACTER;
    switch (die_number(type, DW_AT_encoding)) {
    case DW_ATE_boolean:
        return VALUE_BOOLEAN;
    case DW_ATE_float:
        return size == sizeof(float) || size == sizeof(double) ? VALUE_REAL
               : strcmp(name, "long double") == 0              ? VALUE_LONG_REAL
                                                               : VALUE_OTHER;
    case DW_ATE_signed_char:
    case DW_ATE_signed:
        return size <= 8 ? VALUE_SIGNED : VALUE_OTHER;
    case DW_ATE_unsigned_char:
    case DW_ATE_unsigned:
    case DW_ATE_UTF:
        return !size ? VALUE_VOID : size <= 8 ? VALUE_UNSIGNED : VALUE_OTHER;
    default:
        return VALUE_OTHER;
    }
}

static bool find_type(Dwarf_Die *owner, Dwarf_Die *type)
{
    return die_follow(owner, DW_AT_type, type) && dwarf_peel_type(type, type) == 0;
}

struct described_value describe_type_of(Dwarf_Die *owner)
{
    struct described_value value = {.kind = VALUE_VOID};
    Dwarf_Die target;
    if (!find_type(owner, &value.type))
        return value;
    Dwarf_Word size = die_number(&value.type, DW_AT_byte_size);
    value.size = (uint8_t)LESSER(size, UINT8_MAX);
    switch (dwarf_tag(&value.type)) {
    case DW_TAG_base_type:
        value.kind = kind_of_base(&value.type, size);
        break;
    case DW_TAG_enumeration_type:
        value.kind = size && size <= 8 ? VALUE_ENUM : VALUE_OTHER;
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        value.size = sizeof(void *);
        value.kind = dwarf_tag(&value.type) == DW_TAG_pointer_type &&
                             find_type(&value.type, &target) &&
                             dwarf_tag(&target) == DW_TAG_base_type &&
                             kind_of_base(&target, 1) == VALUE_CHARACTER
                         ? VALUE_STRING
                         : VALUE_POINTER;
        break;
    default:
        value.kind = VALUE_OTHER;
    }
    return value;
}

struct parameter_list {
    Dwarf_Die items[MAX_PARAMETERS];
    size_t count;
    bool goes_on;
};

static void list_parameters(Dwarf_Die *parent, struct parameter_list *list, bool is_in_pack)
{
    Dwarf_Die child;
    for (int last = dwarf_child(parent, &child); last == 0;
         last = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_GNU_formal_parameter_pack && !is_in_pack)
            list_parameters(&child, list, true);
        else if (tag == DW_TAG_formal_parameter && list->count < MAX_PARAMETERS)
            list->items[list->count++] = child;
        else if (tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters)
            list->goes_on = true;
    }
}

/* The one operation that says where the parameter is on entry, or NULL. */
static const Dwarf_Op *place_on_entry(Dwarf_Die *parameter, uint64_t entry)
{
    Dwarf_Attribute location;
    Dwarf_Op *operations;
    size_t count;
    return dwarf_attr(parameter, DW_AT_location, &location) &&
                   dwarf_getlocation_addr(&location, entry, &operations, &count, 1) == 1 &&
                   count == 1
               ? operations
               : NULL;
}

static void place_by_locations(struct signature *signature, struct parameter_list *list,
                               uint64_t entry)
{
    for (size_t i = 0; i < list->count; i++) {
        const Dwarf_Op *place = place_on_entry(&list->items[i], entry);
        if (place && place->atom >= DW_OP_reg0 && place->atom <= DW_OP_reg31)
            machine_place_in_register(&signature->parameters[i], place->atom - DW_OP_reg0);
        else if (place && place->atom == DW_OP_regx)
            machine_place_in_register(&signature->parameters[i], (unsigned)place->number);
    }
}

/* Unoptimised code keeps every parameter in its frame. */
static bool all_are_in_frame(struct parameter_list *list, uint64_t entry)
{
    for (size_t i = 0; i < list->count; i++) {
        const Dwarf_Op *place = place_on_entry(&list->items[i], entry);
        if (!place || place->atom != DW_OP_fbreg)
            return false;
    }
    return list->count;
}

static const char *copy_name(struct arena *arena, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name ? arena_strndup(arena, name, strlen(name)) : NULL;
}

static const struct enumerator *list_enumerators(struct arena *arena, Dwarf_Die *type)
{
    AUTO_VECTOR VECTOR(struct enumerator) list = {0};
    Dwarf_Die child;
    for (int last = dwarf_child(type, &child); last == 0; last = dwarf_siblingof(&child, &child)) {
        Dwarf_Attribute attribute;
        Dwarf_Word number;
        if (dwarf_formudata(dwarf_attr(&child, DW_AT_const_value, &attribute), &number) == 0 &&
            dwarf_diename(&child))
            vector_push(&list, {.name = copy_name(arena, &child), .value = number});
    }
    vector_push(&list, {0});
    return arena_copy(arena, list.items, list.count * sizeof *list.items);
}

static struct described_value describe_for_writing(struct arena *arena, struct map *enumerations,
                                                   Dwarf_Die *owner)
{
    struct described_value value = describe_type_of(owner);
    if (value.kind != VALUE_ENUM)
        return value;
    struct map_entry *known = map_insert(enumerations, (uintptr_t)value.type.addr);
    if (!known->pointer)
        known->pointer = (void *)list_enumerators(arena, &value.type);
    value.enumerators = known->pointer;
    return value;
}

struct signature *signature_create(struct arena *arena, struct map *enumerations,
                                   Dwarf_Die *function, const struct code_function *code)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    dwarf_diecu(function, &unit, NULL, NULL);
    const char *producer =
        dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute)) ?: "";
    bool is_rust = strstr(producer, "rustc");
    struct parameter_list list = {0};
    list_parameters(function, &list, false);

    /* GCC renames a function whose parameters it changes. LLVM does not, when it optimises. */
    bool is_optimised = dwarf_hasattr(function, DW_AT_call_all_calls) ||
                        dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
    bool is_conventional = starts_with(producer, "GNU ")
                               ? code->symbol && !strchr(code->symbol, '.')
                           : is_rust ? all_are_in_frame(&list, code->start)
                                     : !is_optimised || code->is_exported;
    Dwarf_Die origin;
    struct parameter_list declared = {0};
    if (die_follow(function, DW_AT_abstract_origin, &origin))
        list_parameters(&origin, &declared, false);
    /* A copy of a constructor has fewer parameters than its origin, and others may list fewer. */
    is_conventional &=
        declared.count <= list.count || (code->symbol && starts_with(code->symbol, "_ZN"));

    size_t size = sizeof(struct signature) + list.count * sizeof(struct described_value);
    struct signature *signature = memset(arena_alloc(arena, size), 0, size);
    signature->result = describe_for_writing(arena, enumerations, function);
    signature->is_variadic = list.goes_on;
    signature->count = list.count;
    for (size_t i = 0; i < list.count; i++) {
        signature->parameters[i] = describe_for_writing(arena, enumerations, &list.items[i]);
        signature->parameters[i].name = copy_name(arena, &list.items[i]);
    }
    if (is_conventional)
        signature_place_parameters(signature, !is_rust);
    /* A caller that knows a parameter to be unused may leave anything in its place. */
    for (size_t i = 0; i < list.count && is_optimised; i++)
        if (!dwarf_hasattr(&list.items[i], DW_AT_location))
            signature->parameters[i].place = IN_UNKNOWN_PLACE;
    if (!is_conventional || is_optimised)
        place_by_locations(signature, &list, code->start);
    if (is_conventional)
        signature->result.place = IN_WORD;
    return signature;
}

void signature_describe_site(const struct signature *signature, struct call_site *site)
{
    site->stack_words = signature->stack_words;
    if (signature->count || signature->is_variadic)
        site->flags |= SITE_HAS_ARGUMENTS;
    if (signature->result.kind != VALUE_VOID)
        site->flags |= SITE_HAS_RESULT;
    for (size_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].kind == VALUE_STRING &&
            signature->parameters[i].place == IN_WORD)
            site->strings |= 1U << signature->parameters[i].index;
    if (signature->result.kind == VALUE_STRING && signature->result.place)
        site->flags |= SITE_RETURNS_STRING;
}
