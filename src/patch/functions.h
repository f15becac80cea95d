/* The functions of a module, and which of them the user's options choose. */
#pragma once

#include "base/regex.h"
#include "symbols/symbol_table.h"
#include "unwind/module.h"
#include "wire/calls.h"

struct call_options {
    const char *roots; /* these four are patterns; NULL if calls are not followed */
    const char *inside;
    const char *skipped_libraries;
    const char *excluded;
    int64_t max_depth;
    int64_t callers;
    bool takes_values;
    bool follows_goroutines;
};

struct call_patterns {
    struct regex *roots;
    struct regex *inside;
    struct regex *skipped_libraries;
    struct regex *excluded;
};

struct code_function {
    uint64_t start;
    uint64_t end;
    const char *symbol; /* NULL if it is known only from its unwind entry */
    const char *name;   /* as it is shown */
    enum site_role role;
    bool is_exported;
    bool is_system;
    bool is_root;
    bool is_excluded;
    bool has_stand_in;
    bool is_fragment;    /* a stub, or a piece of another function */
    const char *refusal; /* why it cannot be hooked */
    /* From the survey of the code. */
    bool jumps_into_another;
    bool is_branched_to;
};

struct function_list {
    struct module *module;
    struct elf_file debug_file;
    struct symbol_table symbols;
    VECTOR(struct code_function) functions; /* sorted, and never overlapping */
    VECTOR(const char *) unresolved;        /* whose code is chosen when the program runs */
    bool has_root;
    bool can_run_more; /* it imports dlopen, exec or the like */
    struct arena names;
};

/* A system library's debug file is not looked for. */
void function_list_init(struct function_list *list, struct module *module, bool is_system,
                        const struct call_patterns *patterns);
static inline struct function_list function_list_empty(struct module *module)
{
    return (struct function_list){module_retain(module), .debug_file.descriptor = -1};
}

/* The file that has its DWARF, if any has. */
const struct elf_file *function_list_debug_file(const struct function_list *list);
void function_list_deinit(struct function_list *list);

/* Whether it is the symbol, or its name with or without parameters, that the pattern matches. */
bool pattern_matches_symbol(struct regex *pattern, const char *symbol);
/* To free. */
NEVER_NULL char *shown_name_of(const char *symbol);
