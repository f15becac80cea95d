#include "profile/filter.h"

#include "base/regex.h"
#include "profile/names.h"
#include "profile/tags.h"

static bool binary_matches(const struct profile *profile, const struct location *location,
                           struct regex *regex)
{
    return location->mapping != NO_MAPPING &&
           regex_matches_id(regex, &profile->strings, location_file(profile, location));
}

static bool line_matches(const struct profile *profile, const struct line *line,
                         struct regex *regex)
{
    const struct function *function = line_function(profile, line);
    return regex_matches_id(regex, &profile->strings, function->name) ||
           regex_matches_id(regex, &profile->strings, function->file);
}

/* Each looks at one location, may drop inlined functions from it, and says if it matched. */

static bool mark_matching(struct profile *profile, struct location *location, struct regex *regex)
{
    for (uint32_t i = 0; i < location->line_count; i++)
        if (line_matches(profile, &location_lines(profile, location)[i], regex))
            return true;
    if (binary_matches(profile, location, regex))
        return true;
    /* A frame with no name is shown as its binary's, in brackets, and can be chosen by that. */
    string_id binary = location->line_count ? 0 : location_file(profile, location);
    AUTO_FREE char *title =
        binary ? format_string("[%s]", path_base(profile_string(profile, binary))) : NULL;
    return title && regex_matches(regex, text_of(title));
}

static void keep_lines(struct profile *profile, struct location *location, struct regex *regex,
                       bool matching)
{
    struct line *lines = location_lines(profile, location);
    bool whole = binary_matches(profile, location, regex);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < location->line_count; i++)
        if ((whole || line_matches(profile, &lines[i], regex)) == matching)
            lines[kept++] = lines[i];
    location->line_count = kept;
}

static bool mark_hidden(struct profile *profile, struct location *location, struct regex *regex)
{
    bool matches = mark_matching(profile, location, regex);
    keep_lines(profile, location, regex, false);
    return matches;
}

static bool mark_shown(struct profile *profile, struct location *location, struct regex *regex)
{
    keep_lines(profile, location, regex, true);
    return location->line_count > 0;
}

static bool mark_new_root(struct profile *profile, struct location *location, struct regex *regex)
{
    if (binary_matches(profile, location, regex))
        return true;
    for (uint32_t i = location->line_count; i--;) {
        if (line_matches(profile, &location_lines(profile, location)[i], regex)) {
            location->line_count = i + 1;
            return true;
        }
    }
    return false;
}

static bool mark_new_leaf(struct profile *profile, struct location *location, struct regex *regex)
{
    for (uint32_t i = 0; i < location->line_count; i++) {
        string_id name = line_function(profile, &location_lines(profile, location)[i])->name;
        if (name && regex_matches(regex, function_bare_name(profile_text(profile, name)))) {
            location->first_line += i;
            location->line_count -= i;
            return true;
        }
    }
    return false;
}

/* Each of these takes the marks of all locations, and says whether the sample stays. */

static uint32_t first_marked(const bool *marks, const struct profile *profile,
                             const struct sample *sample)
{
    uint32_t frame = 0;
    while (frame < sample->depth && !marks[sample_frames(profile, sample)[frame]])
        frame++;
    return frame;
}

static bool keep_marked(void *marks, struct profile *profile, struct sample *sample)
{
    return first_marked(marks, profile, sample) < sample->depth;
}

static bool keep_unmarked(void *marks, struct profile *profile, struct sample *sample)
{
    return sample->depth && !keep_marked(marks, profile, sample);
}

/* A frame goes if it has no lines left and its mark is `emptied`. */
static bool drop_emptied(const bool *marks, struct profile *profile, struct sample *sample,
                         bool emptied)
{
    uint32_t *frames = sample_frames(profile, sample);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sample->depth; i++)
        if (marks[frames[i]] != emptied || profile->locations.items[frames[i]].line_count)
            frames[kept++] = frames[i];
    sample->depth = kept;
    return kept > 0;
}

static bool drop_hidden(void *marks, struct profile *profile, struct sample *sample)
{
    return drop_emptied(marks, profile, sample, true);
}

static bool drop_unshown(void *marks, struct profile *profile, struct sample *sample)
{
    return drop_emptied(marks, profile, sample, false);
}

static bool cut_above(void *marks, struct profile *profile, struct sample *sample)
{
    while (sample->depth && !((bool *)marks)[sample_frames(profile, sample)[sample->depth - 1]])
        sample->depth--;
    return sample->depth > 0;
}

static bool cut_below(void *marks, struct profile *profile, struct sample *sample)
{
    uint32_t leaf = first_marked(marks, profile, sample);
    if (leaf < sample->depth) {
        sample->first_frame += leaf;
        sample->depth -= leaf;
    }
    return true;
}

struct frame_filter {
    const char *name;
    const char *pattern;
    bool (*mark)(struct profile *, struct location *, struct regex *);
    bool (*keep)(void *marks, struct profile *, struct sample *);
};

static struct error *filter_frames(struct profile *profile, const struct frame_filter *filter,
                                   struct warnings *warnings)
{
    AUTO_REGEX struct regex *regex = NULL;
    TRY(regex_create(filter->pattern, &regex));
    if (!regex)
        return NULL;
    AUTO_FREE bool *marks = must_calloc(profile->locations.count, sizeof *marks);
    bool matched = false;
    for (size_t i = 0; i < profile->locations.count; i++)
        matched |= marks[i] = filter->mark(profile, &profile->locations.items[i], regex);
    if (!matched)
        warn_of_no_match(warnings, filter->name);
    profile_keep_samples(profile, filter->keep, marks);
    return regex_check(regex);
}

struct error *profile_filter(struct profile *profile, const struct filters *filters,
                             struct warnings *warnings)
{
    const struct frame_filter frame_filters[] = {
        {.name = "focus", .pattern = filters->focus, .mark = mark_matching, .keep = keep_marked},
        {.name = "ignore",
         .pattern = filters->ignore,
         .mark = mark_matching,
         .keep = keep_unmarked},
        {.name = "hide", .pattern = filters->hide, .mark = mark_hidden, .keep = drop_hidden},
        {.name = "show", .pattern = filters->show, .mark = mark_shown, .keep = drop_unshown},
        {.name = "show_from",
         .pattern = filters->show_from,
         .mark = mark_new_root,
         .keep = cut_above},
        {.name = "prune_from",
         .pattern = filters->prune_from,
         .mark = mark_new_leaf,
         .keep = cut_below},
    };
    for (size_t i = 0; i < COUNT_OF(frame_filters); i++)
        TRY(error_wrap(filter_frames(profile, &frame_filters[i], warnings), "%s",
                       frame_filters[i].name));
    TRY(error_wrap(profile_filter_by_tag(profile, filters->tag_focus, true, warnings), "tagfocus"));
    TRY(error_wrap(profile_filter_by_tag(profile, filters->tag_ignore, false, warnings),
                   "tagignore"));
    TRY(error_wrap(profile_filter_tags(profile, filters->tag_show, true, warnings), "tagshow"));
    return error_wrap(profile_filter_tags(profile, filters->tag_hide, false, warnings), "taghide");
}
