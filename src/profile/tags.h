/* Labels, which pprof's options call tags: their units, and the options that act on them. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

/* Marks the samples that -diff_base subtracts. */
#define DIFF_BASE_KEY "pprof::base"

/* Maps each numeric key to its unit: the first one given, or else one that the key implies. */
void profile_tag_units(const struct profile *profile, struct map *units, struct warnings *warnings);

static inline const char *tag_unit(const struct map *units, const struct label *label)
{
    return map_pointer(units, label->key);
}

/* The label of the set that has that key, or NULL. */
const struct label *profile_find_tag(const struct profile *profile, uint32_t label_set,
                                     string_id key);
/* The set that has the label too. */
uint32_t profile_extend_label_set(struct profile *profile, uint32_t label_set, struct label label);
/* Gives every sample the label too. */
void profile_add_tag(struct profile *profile, const char *key, const char *text);
/* Keeps, or drops, the samples whose tags match "[KEY=]PATTERN,…" or "[KEY=][LOW]:[HIGH]". */
struct error *profile_filter_by_tag(struct profile *profile, const char *source, bool keep_matching,
                                    struct warnings *warnings);
/* Keeps, or drops, the tags whose keys match. */
struct error *profile_filter_tags(struct profile *profile, const char *pattern, bool keep_matching,
                                  struct warnings *warnings);
/* Adds a frame for each of the keys, separated by commas, that is named after its value. */
void profile_add_tag_frames(struct profile *profile, const char *keys, bool at_root,
                            const char *unit, struct warnings *warnings);

static inline void warn_of_no_match(struct warnings *warnings, const char *option)
{
    warnings_add(warnings, "the %s expression matched no samples", option);
}
