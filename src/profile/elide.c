#include "profile/elide.h"

#include "base/regex.h"
#include "profile/names.h"

enum {
    MATCHES = 1 << 0,
    IN_RUNTIME = 1 << 1
};

static struct error *compile_whole(const struct profile *profile, string_id pattern,
                                   struct regex **regex)
{
    /* It is tried alone first, so that an error quotes the pattern as the profile has it. */
    AUTO_REGEX struct regex *alone = NULL;
    TRY(regex_create(profile_string(profile, pattern), &alone));
    AUTO_FREE char *anchored = format_string("^(?:%s)$", profile_string(profile, pattern));
    return regex_create(alone ? anchored : NULL, regex);
}

static struct error *classify_functions(const struct profile *profile, uint8_t *classes)
{
    AUTO_REGEX struct regex *drop = NULL;
    AUTO_REGEX struct regex *keep = NULL;
    TRY(compile_whole(profile, profile->drop_frames, &drop));
    TRY(compile_whole(profile, profile->keep_frames, &keep));
    for (size_t i = 0; i < profile->functions.count; i++) {
        struct text name =
            function_bare_name(profile_text(profile, profile->functions.items[i].name));
        if (name.length && drop && regex_matches(drop, name) &&
            !(keep && regex_matches(keep, name)))
            classes[i] |= MATCHES;
        if (text_starts_with(name, "runtime.") || text_starts_with(name, "internal/runtime/"))
            classes[i] |= IN_RUNTIME;
    }
    TRY(regex_check(drop));
    return regex_check(keep);
}

/* Finds the frame that becomes the leaf. False if the stack stays whole. */
static bool find_new_leaf(const struct profile *profile, const struct sample *sample,
                          const uint8_t *classes, struct frame_position *leaf)
{
    bool found = false;
    bool all_runtime = true;
    for (uint32_t frame = sample->depth; frame--;) {
        const struct location *location =
            &profile->locations.items[sample_frames(profile, sample)[frame]];
        for (uint32_t line = GREATER(location->line_count, 1); line--;) {
            unsigned class = location->line_count
                                 ? classes[location_lines(profile, location)[line].function]
                                 : 0;
            /* An allocator's entry point takes its callees with it. */
            if (class == MATCHES && found)
                return true;
            all_runtime &= (class & IN_RUNTIME) != 0;
            if (!(class & MATCHES)) {
                *leaf = (struct frame_position){frame, line};
                found = true;
            }
        }
    }
    return found && !all_runtime;
}

void profile_cut_stack(struct profile *profile, struct sample *sample, struct frame_position leaf,
                       struct map *shortened)
{
    sample->first_frame += leaf.frame;
    sample->depth -= leaf.frame;
    if (!leaf.line)
        return;
    /* Other stacks may pass through the whole location, so this one gets a copy. */
    uint32_t *frame = sample_frames(profile, sample);
    struct map_entry *entry = map_insert(shortened, map_key_pair(*frame, leaf.line));
    if (!entry->number) {
        struct location location = profile->locations.items[*frame];
        AUTO_VECTOR line_vector lines = {0};
        location.line_count -= leaf.line;
        location.source_id = 0;
        vector_append(&lines, location_lines(profile, &location) + leaf.line, location.line_count);
        entry->number = profile_add_location(profile, location, lines.items);
    }
    *frame = (uint32_t)entry->number;
}

void profile_elide(struct profile *profile, struct warnings *warnings)
{
    if (!profile->drop_frames)
        return;
    AUTO_FREE uint8_t *classes = must_calloc(profile->functions.count, sizeof *classes);
    struct error *error = classify_functions(profile, classes);
    profile->drop_frames = profile->keep_frames = 0;
    if (error) {
        warnings_add(warnings, "the profile's drop_frames and keep_frames are ignored: %s",
                     error->message);
        error_free(error);
        return;
    }
    CLEANUP(map_deinit) struct map shortened = {0};
    vector_each (sample, &profile->samples) {
        struct frame_position leaf;
        if (find_new_leaf(profile, sample, classes, &leaf))
            profile_cut_stack(profile, sample, leaf, &shortened);
    }
}
