/* A function's parameters and result, from DWARF: what they are, and where a capture has them. */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"
#include "patch/functions.h"
#include "symbols/dwarf_data.h"

enum value_kind {
    VALUE_VOID,
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_BOOLEAN,
    VALUE_CHARACTER,
    VALUE_REAL,
    VALUE_LONG_REAL,
    VALUE_POINTER,
    VALUE_STRING,
    VALUE_ENUM,
    VALUE_OTHER,
};

enum value_place {
    IN_UNKNOWN_PLACE,
    IN_WORD, /* see struct captured_arguments */
    IN_FLOAT,
};

struct enumerator {
    const char *name; /* NULL ends a list */
    uint64_t value;
};

struct described_value {
    const char *name;
    Dwarf_Die type; /* without typedefs and qualifiers. Only for signature_create */
    const struct enumerator *enumerators;
    enum value_kind kind;
    uint8_t size;
    uint8_t place;
    uint8_t index;
};

struct signature {
    struct described_value result;
    bool is_variadic;
    uint16_t stack_words;
    size_t count;
    struct described_value parameters[];
};

/*
 * Copies all that values are written with into the arena, so that writing them reads no DWARF.
 * `enumerations` remembers the lists of enumerators that are there already.
 */
NEVER_NULL struct signature *signature_create(struct arena *arena, struct map *enumerations,
                                              Dwarf_Die *function,
                                              const struct code_function *code);
/* Tells the site what to capture. */
void signature_describe_site(const struct signature *signature, struct call_site *site);
/* As `x=1, s="text"`, from the text of an EVENT_VALUES. */
void signature_write_arguments(const struct signature *signature, struct cursor captured,
                               struct buffer *out);
void signature_write_result(const struct signature *signature, struct cursor captured,
                            struct buffer *out);

void write_quoted(struct buffer *out, struct text text, char quote);
void write_real(struct buffer *out, const uint64_t *words, size_t size);

/* Places each parameter by the calling convention, for as long as that is certain. */
void signature_place_parameters(struct signature *signature, bool knows_aggregates);
/* Where a capture has that register, by DWARF's number. Leaves the value alone if it has not. */
void machine_place_in_register(struct described_value *value, unsigned number);
/* The value of that type attribute, with no name or place. */
struct described_value describe_type_of(Dwarf_Die *owner);
