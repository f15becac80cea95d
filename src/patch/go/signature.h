/* A Go function's parameters and results, from DWARF, placed as Go's register convention has it. */
#pragma once

#include "patch/go/program.h"
#include "patch/signature.h"

enum go_value_kind {
    GO_OTHER,
    GO_SIGNED,
    GO_UNSIGNED,
    GO_BOOLEAN,
    GO_REAL,
    GO_DURATION,
    GO_POINTER,
    GO_STRING,
    GO_SLICE,
    GO_INTERFACE,
    GO_ANY, /* an interface with no methods, whose first word is a type and not an itab */
};

struct go_value {
    const char *name;
    const char *type_name;
    uint8_t kind;
    uint8_t size;
    uint8_t element_kind; /* these two are of a slice */
    uint8_t element_size;
    uint8_t place; /* an enum value_place */
    uint8_t index;
    uint8_t shift; /* in bytes, within that word */
    bool is_result;
    bool is_indirect; /* that word points at it, or at a structure that holds it */
    uint8_t offset;   /* within that structure */
    /* A structure's first fields, each with a place of its own. */
    uint8_t field_count;
    bool has_more_fields;
    const struct go_value *fields;
};

enum {
    MAX_SHOWN_FIELDS = 4
};

struct go_signature {
    const struct go_program *program;
    uint16_t stack_words;
    bool hides_first; /* its first parameter has a name of the compiler's, and is left out */
    size_t count;
    struct go_value values[];
};

/* From anything that has a name and a type. Its place is unknown. */
struct go_value go_value_describe(Dwarf_Die *die);
NEVER_NULL struct go_signature *go_signature_create(struct arena *arena, Dwarf_Die *die,
                                                    const struct go_program *program,
                                                    const struct go_function *function);
void go_signature_describe_sites(const struct go_signature *signature, struct go_site *entry,
                                 struct go_site *exit);
/* From the text of an EVENT_VALUES. `bias` is the program's. */
void go_signature_write(const struct go_signature *signature, bool of_results, uint64_t bias,
                        struct cursor captured, struct buffer *out);
