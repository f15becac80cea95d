/* One function of a module, as the planner sees it. */
#pragma once

#include <stdbool.h>

#include "wire/allocators.h"
#include "wire/calls.h"

struct rule;

struct code_function {
    uint64_t start;
    uint64_t end;
    const char *symbol; /* NULL if it is known only from its unwind entry */
    const char *name;   /* as it is shown */
    enum site_role role;
    enum allocator_form form; /* if its calls go through the heap sampler */
    const struct rule *rule;  /* or NULL. With one, it is a root */
    bool is_exported;
    bool is_system;
    bool is_root;
    bool is_excluded;
    bool has_stand_in;
    bool is_hooked;
    bool is_fragment;    /* a stub, or a piece of another function */
    const char *refusal; /* why it cannot be hooked */
    /* From the survey of the code. */
    bool jumps_into_another;
    bool is_branched_to;
};
