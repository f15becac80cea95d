/* Functions that are known by name to need care. */
#pragma once

#include "patch/code_function.h"

#define READS_RETURN_ADDRESS "it depends on its return address"

/* Sets what this name of the function means for it. */
void special_function_apply(struct code_function *function, const char *symbol, bool is_in_libc);
/* Whether a module that imports it may bring in code that is not there at the start. */
bool special_function_runs_more(const char *symbol);
/* Call it after special_function_apply, for a program that holds its own libc. */
void special_function_apply_static(struct code_function *function, const char *symbol);

/* Each processor's. Whether compilers call the function by a convention of its own. */
bool machine_is_compilers_helper(const char *symbol);
