/* How to get from the frame at one address to its caller's. Worked out once for each address. */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"
#include "base/map.h"
#include "symbols/dwarf_file.h"
#include "symbols/function_bounds.h"
#include "symbols/go_table.h"
#include "wire/registers.h"

enum rule_kind {
    RULE_NONE,      /* nothing describes this code */
    RULE_OUTERMOST, /* the start of a thread or goroutine */
    RULE_NATIVE,
    RULE_GO,
    RULE_GO_SWITCH, /* Go code that moves the stack pointer to another stack */
};

enum place_kind {
    PLACE_UNKNOWN,
    PLACE_SAVED,         /* in memory at the frame's address (the CFA) plus `offset` */
    PLACE_RELATIVE,      /* the value is register `base` plus `offset` */
    PLACE_SAVED_BY_CODE, /* in memory at the address that the expression gives */
    PLACE_COMPUTED,      /* the value is what the expression gives */
};

struct place {
    uint8_t kind;
    uint8_t target; /* the caller's register that this recovers */
    uint8_t base;
    uint8_t operation_count;
    union {
        int64_t offset;
        const Dwarf_Op *operations;
    };
};

struct unwind_rule {
    uint8_t kind;
    bool returns_from_signal;
    bool interrupts_caller; /* the caller's address is where it was stopped, not after a call */
    bool ends_call;         /* the next address is one that a call can return to */
    bool lacks_table;       /* native code, for which rule_table_infer may have a rule */
    bool is_inferred;
    uint8_t place_count;
    int32_t go_frame_size;
    struct place frame_address;
    struct place places[]; /* of the registers that differ in the caller */
};

struct rule_table {
    const struct elf_file *file;
    struct go_table go;
    Dwarf_CFI *eh_frame;
    struct dwarf_file debug_frame;
    bool tried_debug_frame;
    range_vector functions; /* only of a file with no index of them, once one is asked for */
    bool has_read_functions;
    struct map rules;
    struct map inferred_rules;
    struct map frame_pointer_heights; /* see infer_frame_pointer */
    struct map found_links;           /* see link_search.h */
    struct map closure_owners;        /* see go_owner_of_closure */
    struct control_flow *control_flow;
    struct arena arena;
};

void rule_table_init(struct rule_table *table, const struct elf_file *file);
NEVER_NULL const struct unwind_rule *rule_table_get(struct rule_table *table, uint64_t address);
/* From the instructions alone. `is_in_call`: `pc` is a return address. */
NEVER_NULL const struct unwind_rule *rule_table_infer(struct rule_table *table, uint64_t pc,
                                                      bool is_in_call);
/* How far the frame pointer is above the stack pointer. False unless the code fixes that. */
bool rule_table_frame_pointer(struct rule_table *table, uint64_t pc, bool is_in_call,
                              uint64_t *height);
/* The range of the unwind entry that covers the address. Empty if none does. */
struct address_range rule_table_function(struct rule_table *table, uint64_t address);
/* For rule_table_get. False if the address is not in Go's code. */
bool rule_describe_go(const struct rule_table *table, uint64_t address, struct unwind_rule *rule);
void rule_table_deinit(struct rule_table *table);
