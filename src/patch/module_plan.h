/* A module's plan of hooks, and the state that the parts of the planner share. */
#pragma once

#include "base/map.h"
#include "patch/machine.h"
#include "patch/signature.h"
#include "symbols/dwarf_index.h"
#include "symbols/function_bounds.h"

struct go_program;
struct go_signature;

enum {
    MAX_SITES = (1 << 25) - 1,
    MAX_SURVEYORS = 8 /* threads that read code */
};

struct hooked_site {
    const char *name;
    const struct signature *signature; /* either may be NULL */
    const struct go_signature *go_signature;
    const struct rule *rule; /* or NULL */
    uint8_t unfound;         /* see struct rule_fetches */
    bool is_go;
};

struct unhooked_function {
    const char *name;
    const char *module;
    const char *reason;
};

struct module_plan {
    struct function_list list;
    struct dwarf_index *dwarf;
    bool is_system;
    bool is_injected;        /* it is for the injector, and not for the preloaded library */
    bool has_allocator;      /* that is hooked */
    const char *heap_gap;    /* why heap samples are missing, as "it ..."; or NULL */
    bool has_root;           /* that is hooked */
    struct buffer bytes;     /* a struct hook_plan and what follows it */
    struct thunk_map thunks; /* for the caller to give to the module */
    /* For the injector, in place of the bytes. */
    struct plan_builder hooks;
    struct plan_builder lookup_hooks; /* in a static program; they may have to outlast the rest */
    struct address_range system_code;
    bool has_static_libc;
    struct go_program *go; /* or NULL */
    struct error *refusal; /* of the whole process */
};

struct planner {
    const struct call_options *options;
    const struct module *named_program; /* is traced even if it is one of Go's own tools; or NULL */
    struct call_patterns patterns;
    struct instruction_reader instructions[MAX_SURVEYORS];
    struct map plans; /* by module */
    VECTOR(struct module_plan *) plans_in_order;
    VECTOR(struct hooked_site) sites; /* site N is item N - 1 */
    VECTOR(struct unhooked_function) unhooked;
    uint64_t unhooked_in_system;
    uint64_t hooked_roots;
    struct arena arena;
    struct map enumerations; /* see signature_create */
};
