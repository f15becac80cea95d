/* Has a worker find the entrances of a module's functions, once enough samples would gain by it. */
#pragma once

#include "capture/collect/worker.h"
#include "patch/entrances.h"
#include "unwind/module.h"

/* Zeroed, it is ready. */
struct entrance_cache {
    struct map modules; /* by address */
    struct worker worker;
};

/* Counts a sample that stays truncated in the module, and may start the search. */
void entrance_cache_want(struct entrance_cache *cache, struct module *module);
/* Whether a search has only just begun, and a small module's is worth waiting for. */
bool entrance_cache_is_imminent(struct entrance_cache *cache, const struct module *module);
/* NULL until they have been found. */
const struct entrances *entrance_cache_get(struct entrance_cache *cache,
                                           const struct module *module);
/* Lets go of the modules that have not been wanted for some time. */
void entrance_cache_trim(struct entrance_cache *cache);
void entrance_cache_deinit(struct entrance_cache *cache);
