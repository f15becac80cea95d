#pragma once

#include "wire/calls.h"

/* For a static program, which has no imports to redirect: the code to run in place of libc's. */
const char *unwind_lookup_replace(enum site_role role, const char *original);
