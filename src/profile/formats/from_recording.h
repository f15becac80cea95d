/* A recording's samples, as a profile. */
#pragma once

#include "profile/formats/parse_options.h"

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options,
                                     struct warnings *warnings);
/* For what `options->kept` has received. It takes NULL. */
void conversion_destroy(struct conversion *conversion);
