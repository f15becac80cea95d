/* The binaries that a profile's mappings stand for: finding them, and naming addresses. */
#pragma once

#include "profile/profile.h"
#include "symbols/symbolizer.h"

struct binary {
    struct symbolizer *symbolizer;
    uint64_t bias; /* a location's address, less this, is the binary's own */
};

#define AUTO_BINARY CLEANUP(binary_deinit)

/* Refuses a file that is not the build which the mapping describes. */
struct error *binary_init(struct binary *binary, const struct profile *profile,
                          const struct mapping *mapping);
void binary_deinit(struct binary *binary);

/*
 * Points the mappings at the files on PPROF_BINARY_PATH. `program`, unless NULL, is for the one
 * with its build id, or else the first. `build_id` is for a first mapping that has none. A profile
 * with no mappings gets one.
 */
void profile_locate_binaries(struct profile *profile, const char *program, const char *build_id,
                             struct warnings *warnings);

struct symbolize_options {
    bool force;      /* also where the profile has names already */
    bool names_only; /* no lines, and no inlined functions */
};

void profile_symbolize(struct profile *profile, struct symbolize_options options,
                       struct warnings *warnings);
