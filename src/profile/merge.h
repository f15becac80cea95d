/* Sums profiles one at a time, so that only the result has to be kept. */
#pragma once

#include "profile/builder.h"

/* Zeroed, it is ready. It must not be moved. */
struct merger {
    struct profile sum;
    struct profile_builder builder;
    size_t added;
};

#define AUTO_MERGER CLEANUP(merger_deinit)

/* Keeps the sample types that all have, each in its finest unit. `profile` is then only fit to be
 * freed. */
struct error *merger_add(struct merger *merger, struct profile *profile, struct warnings *warnings);
/* Replaces `result`. A single profile comes back as it went in. */
struct error *merger_finish(struct merger *merger, struct profile *result);
void merger_deinit(struct merger *merger);

/* Sums the samples that have become equal, as when tags were dropped. */
struct error *profile_merge_equal_samples(struct profile *profile);
