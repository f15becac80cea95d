/* From the bytes of a source, in whichever format, to a valid profile. */
#pragma once

#include "profile/formats/parse_options.h"

/* Replaces the profile. Several profiles, end to end, are merged. */
struct error *profile_parse(struct profile *profile, struct text bytes,
                            const struct parse_options *options, struct warnings *warnings);
