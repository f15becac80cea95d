#pragma once

#include "patch/go/program.h"
#include "patch/module_plan.h"

/* Lists and hooks the functions of a Go program. An error if none of it may be changed. */
struct error *go_plan(struct planner *planner, struct module_plan *plan);
