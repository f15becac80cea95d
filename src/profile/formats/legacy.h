/* What the formats from before profile.proto share: stacks of bare addresses, and a memory map. */
#pragma once

#include "base/map.h"
#include "base/scan.h"
#include "profile/builder.h"

enum legacy_elision {
    ELIDE_PROFILER,
    ELIDE_ALLOCATOR,
    ELIDE_LOCKS
};

struct legacy {
    struct profile *profile;
    struct profile_builder builder;
    /* Until the end, samples refer to these and not to the profile's frames. */
    u64_vector addresses;
    size_t stack_start;
    struct map names; /* an address to one more than its index in `lines` */
    line_vector lines;
    label_vector labels;        /* of the sample being read */
    struct map unnamed_runtime; /* addresses, which another stack may yet name */
    bool overflowed;
};

#define AUTO_LEGACY CLEANUP(legacy_deinit)
#define LEGACY_INIT(profile) ((struct legacy){profile, {profile}})

/* Reads "0x… 0x…" into the stack being built, with `adjustment` added to each. False if there is
 * more. */
bool legacy_scan_stack(struct legacy *legacy, struct text text, int adjustment);
/* Ends the stack being built. Returns the sample's values. */
int64_t *legacy_add_sample(struct legacy *legacy);
void legacy_name_address(struct legacy *legacy, uint64_t address, struct text name,
                         struct text file, int64_t line);
void legacy_label_size(struct legacy *legacy, int64_t bytes);
int64_t legacy_multiply(struct legacy *legacy, int64_t a, int64_t b);
int64_t legacy_truncate(struct legacy *legacy, double value);
/* Estimates what a count and size of blocks, sampled every `rate` bytes on average, stand for. */
void legacy_unsample(struct legacy *legacy, int64_t *count_and_size, int64_t rate);
/* Takes out the second frame of a stack. */
void legacy_drop_caller(struct legacy *legacy, struct sample *sample);
/* A profiler that unwinds from its signal handler may record the leaf twice. */
void legacy_drop_repeated_leaves(struct legacy *legacy);
/* Makes the locations, and reads the mappings from the text, which may be empty. */
struct error *legacy_finish(struct legacy *legacy, struct text memory_map,
                            enum legacy_elision elision);
void legacy_deinit(struct legacy *legacy);

bool legacy_starts_memory_map(struct text line);
/* What follows the line that starts the memory map, looking from the current line on. */
struct text legacy_find_memory_map(struct lines lines);
/* Adds the mappings, and gives each location its own. */
void legacy_read_memory_map(struct profile *profile, struct text text);

/* Reads the "#" lines that follow a stack of Go's, for its names and labels. */
void legacy_read_go_comments(struct legacy *legacy, struct lines *lines);
/* Reads the list that ends a Java profile, of addresses and their names, and finishes. */
struct error *legacy_finish_java(struct legacy *legacy, struct lines lines,
                                 enum legacy_elision elision);
