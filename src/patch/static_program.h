#pragma once

#include "patch/module_plan.h"

/*
 * Marks the C and C++ runtimes in a static program as a system library, if `hides_runtime`. An
 * error if its unwinder could not be told of return stubs.
 */
struct error *static_program_divide(struct module_plan *plan, bool hides_runtime);
