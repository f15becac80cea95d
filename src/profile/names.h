/* How a profile's strings are shown. */
#pragma once

#include "profile/profile.h"
#include "symbols/demangle.h"

/* Names that the producer has already made readable are left alone, unless `force` is set. */
void profile_demangle(struct profile *profile, enum demangle_style style, bool force);
/* The name less its parameter list, as patterns that name a whole function expect it. */
struct text function_bare_name(struct text name);
/* Rewrites strings' bytes that are not UTF-8, and optionally control characters, as \xNN. */
void profile_escape_strings(struct profile *profile, bool controls_too);
