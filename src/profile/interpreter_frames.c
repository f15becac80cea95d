#include "profile/interpreter_frames.h"

#include "base/regex.h"
#include "recording/chunk.h"

#define HIDDEN UINT32_MAX

enum role {
    OTHER_CODE,
    PYTHON_FRAME,
    INTERPRETER_ALONE,
    MAYBE_INTERPRETER, /* in a binary that has it linked in beside the user's code */
};

static const struct function *outermost_function(const struct profile *profile,
                                                 const struct location *location)
{
    return line_function(profile, location_lines(profile, location) + location->line_count - 1);
}

/* Under -X perf, a trampoline is named for each Python function. */
static bool is_python(const struct profile *profile, const struct location *location)
{
    struct text binary = profile_text(profile, location_file(profile, location));
    if (!text_is(binary, JIT_MODULE_PATH) || !location->line_count)
        return text_is(binary, PYTHON_MODULE_PATH);
    struct text file = profile_text(profile, outermost_function(profile, location)->file);
    return text_ends_with(file, ".py") || text_starts_with(file, "<frozen ");
}

/* For each location. False if no stack has Python's frames. */
static bool find_roles(const struct profile *profile, uint8_t *roles)
{
    const struct location *locations = profile->locations.items;
    bool has_python = false;
    for (size_t i = 0; i < profile->locations.count; i++)
        has_python |= roles[i] = is_python(profile, &locations[i]) ? PYTHON_FRAME : OTHER_CODE;
    if (!has_python)
        return false;
    AUTO_FREE uint8_t *of_mappings = must_calloc(profile->mappings.count, sizeof *of_mappings);
    vector_each (sample, &profile->samples) {
        const uint32_t *frames = sample_frames(profile, sample);
        /* In a truncated stack, Python's frames may follow any other. */
        bool is_whole = sample->depth && locations[frames[sample->depth - 1]].mapping != NO_MAPPING;
        for (uint32_t i = 1; is_whole && i < sample->depth; i++)
            if (roles[frames[i - 1]] && !roles[frames[i]] &&
                locations[frames[i]].mapping != NO_MAPPING)
                of_mappings[locations[frames[i]].mapping] = MAYBE_INTERPRETER;
    }
    AUTO_REGEX struct regex *interpreter = regex_create_fixed(INTERPRETER_BINARIES);
    for (size_t i = 0; i < profile->mappings.count; i++)
        if (regex_matches(interpreter, profile_text(profile, profile->mappings.items[i].file)))
            of_mappings[i] = INTERPRETER_ALONE;
    for (size_t i = 0; i < profile->locations.count; i++)
        if (!roles[i] && locations[i].mapping != NO_MAPPING)
            roles[i] = of_mappings[locations[i].mapping];
    return true;
}

/* The location itself, one that has only Python's name for it, or HIDDEN. */
static uint32_t shown_location(struct profile *profile, uint32_t index, enum role role)
{
    struct location location = profile->locations.items[index];
    if (role < INTERPRETER_ALONE || !location.line_count)
        return index;
    struct line outermost = location_lines(profile, &location)[location.line_count - 1];
    const struct function *function = line_function(profile, &outermost);
    if (text_is(profile_text(profile, function->file), PYTHON_BUILT_IN_FILE)) {
        location.line_count = 1;
        return profile_add_location(profile, location, &outermost);
    }
    const char *name = profile_string(profile, function->name);
    bool is_users =
        role == MAYBE_INTERPRETER && !HAS_PREFIX(name, "Py", "_Py") && !strstr(name, "+0x");
    return is_users ? index : HIDDEN;
}

static bool is_mark(const struct profile *profile, uint32_t index)
{
    const struct location *location = &profile->locations.items[index];
    return location->line_count &&
           text_is(profile_text(profile, outermost_function(profile, location)->name),
                   FRAME_UNCONFIRMED);
}

void profile_hide_interpreter_frames(struct profile *profile, size_t first_heap_type,
                                     size_t heap_type_count)
{
    AUTO_FREE uint8_t *roles = must_calloc(profile->locations.count, sizeof *roles);
    if (!find_roles(profile, roles))
        return;
    AUTO_VECTOR u32_vector shown = {0};
    for (uint32_t i = 0, count = (uint32_t)profile->locations.count; i < count; i++)
        vector_push(&shown, shown_location(profile, i, roles[i]));
    vector_each (sample, &profile->samples) {
        uint32_t *frames = sample_frames(profile, sample);
        uint32_t innermost = 0, kept = 0;
        while (innermost < sample->depth && roles[frames[innermost]] != PYTHON_FRAME)
            innermost++;
        if (innermost == sample->depth)
            continue;
        bool is_heap = false;
        for (size_t type = first_heap_type; type < first_heap_type + heap_type_count; type++)
            is_heap |= sample_values(profile, sample)[type] != 0;
        bool starts_at_python = is_heap && !is_mark(profile, frames[innermost]);
        for (uint32_t i = starts_at_python ? innermost : 0; i < sample->depth; i++) {
            uint32_t location = vector_at(&shown, frames[i]);
            if (location != HIDDEN)
                frames[kept++] = location;
        }
        sample->depth = kept;
    }
}
