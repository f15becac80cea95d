/* Works out, for one program, where the values that a rule names are. */
#pragma once

#include "base/map.h"
#include "patch/rules.h"
#include "symbols/go_type.h"

/* What a hook fetches for its rule. The results come in the order of the rule's items. */
struct rule_fetches {
    struct fetch_list at_entry;
    struct fetch_list at_return;
    uint8_t unfound; /* a bit for each item that the program lacks, and that has no fetch */
};

/* Set the types, which are NULL in a program that is not Go, and zero the rest. */
struct fetch_planner {
    const struct go_types *types;
    struct map descriptors; /* by the hash of a type's name and a field's */
};

/* For a function whose arguments are not where its source has them, as in a compiler's clone. */
#define NO_FETCHES ((struct rule_fetches){.unfound = UINT8_MAX})

struct rule_fetches fetch_planner_plan(struct fetch_planner *planner, const struct rule *rule);
void fetch_planner_deinit(struct fetch_planner *planner);
