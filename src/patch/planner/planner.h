/*
 * Plans the hooks of each module once, for all the processes that load it. One thread at a time
 * may use a planner. It changes no module, so another thread can unwind through them meanwhile.
 */
#pragma once

#include "patch/go/signature.h"
#include "patch/module_plan.h"
#include "unwind/address_space.h"

#define NO_KNOWN_LIBRARY \
    "--requests found no server or library that it knows; name the function that handles one " \
    "request with --request REGEX"

struct error *planner_init(struct planner *planner, const struct call_options *options);
/* Whether the module is to have a plan. In Go, the injector leaves C libraries alone. */
bool planner_takes(const struct address_space *space, const struct module *module, bool injects);
/* Plans those of its modules that have no plan yet, for the injector or the preloaded library. */
void planner_plan(struct planner *planner, const struct address_space *space, bool injects);
/* NULL if it has none. */
struct module_plan *planner_find(const struct planner *planner, const struct module *module);
/* Whether a module so far could load or start code that has a root. */
bool planner_may_find_more(const struct planner *planner);
/* Why no root was hooked, with what to try. */
NEVER_NULL struct error *planner_explain_no_root(struct planner *planner);
void planner_deinit(struct planner *planner);
