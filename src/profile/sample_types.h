/* Makes profiles comparable: the same sample types, in the same units and at the same scale. */
#pragma once

#include "profile/profile.h"

/* Leaves both with the types that they share, in the first's order, each in its finer unit. */
struct error *profiles_agree_on_types(struct profile *first, struct profile *second,
                                      struct warnings *warnings);
/* Keeps the types of `names`, in its order up to a NULL; and the samples with any. */
struct error *profile_keep_types(struct profile *profile, const char *const *names);
/* Scales each type's values so that their total is the base's. The two agree on types. */
struct error *profile_normalize(struct profile *profile, const struct profile *base);
