/* The functions of a module, and which of them the user's options choose. */
#pragma once

#include "base/regex.h"
#include "patch/code_function.h"
#include "patch/rules.h"
#include "symbols/symbol_table.h"
#include "unwind/module.h"

struct call_options {
    const char *roots; /* these four are patterns, or NULL */
    const char *inside;
    const char *skipped_libraries;
    const char *excluded;
    int64_t max_depth;
    int64_t callers;
    bool takes_values;
    bool follows_goroutines;
    struct rule_set rules;
    bool hooks_allocators;
    bool knows_libraries; /* their rules are among the others */
};

static inline bool call_options_hook(const struct call_options *options)
{
    return options->roots || options->rules.rules.count;
}

/* The user has named functions. If none is found, that is an error. */
static inline bool call_options_need_match(const struct call_options *options)
{
    return call_options_hook(options) && (options->roots || !options->knows_libraries);
}

struct call_patterns {
    struct regex *roots;
    struct regex *inside;
    struct regex *skipped_libraries;
    struct regex *excluded;
    const struct rule_set *rules;
};

struct function_list {
    struct module *module;
    /* The planner's own, as the module's are in use by the thread that unwinds. */
    struct elf_file file;
    struct rule_table rules;
    struct elf_file debug_file;
    struct symbol_table symbols;
    VECTOR(struct code_function) functions; /* sorted, and never overlapping */
    VECTOR(const char *) unresolved;        /* whose code is chosen when the program runs */
    bool has_root;
    bool has_named_root; /* by an option, and not by a rule from a file */
    bool can_run_more;   /* it imports dlopen, exec or the like */
    struct arena names;
};

/* Makes an empty list, which must not move. Deinitialise it after a failure too. */
struct error *function_list_init(struct function_list *list, struct module *module);
/* Replaces the list's functions. A system library's debug file is not looked for. */
void function_list_read(struct function_list *list, bool is_system,
                        const struct call_patterns *patterns);
/* The file that has its DWARF, if any has. */
const struct elf_file *function_list_debug_file(const struct function_list *list);
void function_list_deinit(struct function_list *list);

/* Whether it is the symbol, or its name with or without parameters, that the pattern matches. */
bool pattern_matches_symbol(struct regex *pattern, const char *symbol);
