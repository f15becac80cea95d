/*
 * A wrapper is hooked in place of the function that is inlined in it, but its parameters are its
 * own. Shown under the other's name they would be wrong, so each kind of wrapper is translated:
 *
 *   _cgoexp_…_F, for C to call F    takes a pointer to a structure of F's arguments and results
 *   (*T).M, for T.M                 takes a pointer to the receiver
 *   Outer.M, for an embedded T.M    takes another receiver
 *   T.M-fm, a method value          has the receiver in its closure
 *   F[int], for F[go.shape.int]     takes the same
 *   F, for assembly to call F       takes the same, but on the stack
 *   that of `go F(x)`, `defer F(x)` has all the arguments in its closure, and drops the results
 *
 * A value that the probes do not capture keeps its name, and has no place.
 */
#include "patch/go/wrapper.h"

#include <ctype.h>
#include <dwarf.h>

enum {
    MAX_NESTING = 8
};

typedef VECTOR(struct go_value) value_vector;

const char *go_replace_brackets(struct arena *arena, const char *symbol, const char *with)
{
    const char *open = strchr(symbol, '[');
    const char *close = strrchr(symbol, ']');
    return open && close > open
               ? arena_printf(arena, "%.*s%s%s", (int)(open - symbol), symbol, with, close + 1)
               : symbol;
}

const char *go_value_method_name(struct arena *arena, const char *symbol)
{
    const char *open = strstr(symbol, ".(*");
    const char *close = strrchr(symbol, ')');
    return open && close > open ? arena_printf(arena, "%.*s.%.*s%s", (int)(open - symbol), symbol,
                                               (int)(close - open) - 3, open + 3, close + 1)
                                : NULL;
}

/* `name` is without type arguments. */
static bool find_inlined(struct arena *arena, Dwarf_Die *parent, const char *name, int nesting,
                         Dwarf_Die *origin)
{
    Dwarf_Die child;
    for (int last = nesting > MAX_NESTING ? 1 : dwarf_child(parent, &child); last == 0;
         last = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_inlined_subroutine &&
            die_follow(&child, DW_AT_abstract_origin, origin) &&
            strcmp(go_replace_brackets(arena, dwarf_diename(origin) ?: "", ""), name) == 0)
            return true;
        if (find_inlined(arena, &child, name, nesting + 1, origin))
            return true;
    }
    return false;
}

/* Names that start with a dot are the compiler's, such as a generic function's dictionary. */
static void list_arguments(Dwarf_Die *function, value_vector *arguments)
{
    Dwarf_Die child;
    for (int last = dwarf_child(function, &child); last == 0;
         last = dwarf_siblingof(&child, &child)) {
        struct go_value value = go_value_describe(&child);
        if (dwarf_tag(&child) == DW_TAG_formal_parameter && !value.is_result && *value.name != '.')
            vector_push(arguments, value);
    }
}

/* The type of its first parameter, if that is a pointer which arrives in the first register. */
static bool find_leading_pointer(Dwarf_Die *die, const struct go_signature *own, Dwarf_Die *pointer)
{
    Dwarf_Die child;
    int last = dwarf_child(die, &child);
    while (last == 0 && dwarf_tag(&child) != DW_TAG_formal_parameter)
        last = dwarf_siblingof(&child, &child);
    return last == 0 && own->count && own->values[0].kind == GO_POINTER &&
           own->values[0].place == IN_WORD && own->values[0].index == 0 &&
           die_follow(&child, DW_AT_type, pointer) && dwarf_peel_type(pointer, pointer) == 0;
}

static struct go_value behind_leading_pointer(Dwarf_Die *typed, uint64_t offset)
{
    struct go_value value = go_value_describe(typed);
    if (offset < MAX_CAPTURED_STRING) {
        value.place = IN_WORD;
        value.is_indirect = true;
        value.offset = (uint8_t)offset;
    }
    return value;
}

/* cgo names the members p0, p1… and r0, r1… By the return, no register need hold the pointer. */
static void translate_export(Dwarf_Die *pointer, const value_vector *declared, value_vector *values)
{
    Dwarf_Die structure, member;
    if (!die_follow(pointer, DW_AT_type, &structure) ||
        dwarf_peel_type(&structure, &structure) != 0)
        return;
    size_t argument_count = 0;
    for (int last = dwarf_child(&structure, &member); last == 0;
         last = dwarf_siblingof(&member, &member)) {
        struct go_value value = go_value_describe(&member);
        value.is_result = value.name[0] == 'r' && isdigit((unsigned char)value.name[1]);
        if (strcmp(value.name, "_") == 0)
            continue;
        if (!value.is_result) {
            value =
                behind_leading_pointer(&member, die_number(&member, DW_AT_data_member_location));
            argument_count++;
        }
        vector_push(values, value);
    }
    /* DWARF may leave out a parameter that has no name, and then the rest cannot be paired. */
    for (size_t i = 0; i < argument_count; i++)
        values->items[i].name = argument_count == declared->count ? declared->items[i].name : "~";
}

static void add_from(value_vector *values, const struct go_signature *own, size_t first)
{
    for (size_t i = first; i < own->count; i++)
        vector_push(values, own->values[i]);
}

/* DWARF lists no receiver that has no name, in some releases. */
static void add_unplaced_receiver(value_vector *values, const value_vector *declared,
                                  const struct go_signature *own, size_t first_shared)
{
    size_t shared = 0;
    for (size_t i = first_shared; i < own->count; i++)
        shared += !own->values[i].is_result;
    const struct go_value unnamed = {.name = "~", .type_name = "", .kind = GO_POINTER};
    vector_push(values, declared->count == shared + 1 ? declared->items[0] : unnamed);
}

struct go_signature *go_wrapper_signature(struct arena *arena, Dwarf_Die *die,
                                          const struct go_program *program,
                                          const struct go_function *wrapper, const char *inlined)
{
    struct go_signature *own = go_signature_create(arena, die, program, wrapper);
    const char *outer = go_replace_brackets(arena, wrapper->name, "");
    const char *inner = go_replace_brackets(arena, inlined, "");
    bool has_same_name = strcmp(outer, inner) == 0;
    if (has_same_name && outer != wrapper->name)
        return own;

    AUTO_VECTOR value_vector declared = {0};
    AUTO_VECTOR value_vector values = {0};
    Dwarf_Die origin, pointer;
    if (find_inlined(arena, die, inner, 0, &origin))
        list_arguments(&origin, &declared);
    bool has_pointer = find_leading_pointer(die, own, &pointer);
    if (has_pointer && starts_with(outer, "_cgoexp_")) {
        translate_export(&pointer, &declared, &values);
    } else if (has_pointer && strcmp(go_value_method_name(arena, outer) ?: "", inner) == 0) {
        vector_push(&values, behind_leading_pointer(&pointer, 0));
        values.items[0].name = own->values[0].name;
        add_from(&values, own, 1);
    } else if (text_ends_with(text_of(outer), "-fm")) {
        add_unplaced_receiver(&values, &declared, own, 0);
        add_from(&values, own, 0);
    } else if (!has_same_name && own->count &&
               strcmp(strrchr(outer, '.') ?: outer, strrchr(inner, '.') ?: inner) == 0) {
        /* A receiver is passed first. One that the compiler named is not among the values. */
        size_t first_shared = !own->values[0].is_result && !own->hides_first;
        add_unplaced_receiver(&values, &declared, own, first_shared);
        add_from(&values, own, first_shared);
    } else {
        vector_each (argument, &declared)
            vector_push(&values, *argument);
    }

    struct go_signature *signature =
        arena_alloc(arena, sizeof *signature + values.count * sizeof *signature->values);
    *signature = (struct go_signature){.program = program, .stack_words = own->stack_words};
    vector_each (value, &values)
        signature->values[signature->count++] = *value;
    return signature;
}
