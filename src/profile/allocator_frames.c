#include "profile/allocator_frames.h"

#include "base/regex.h"
#include "profile/elide.h"
#include "recording/chunk.h"
#include "symbols/demangle.h"

/* In order of how readily a frame is hidden. */
enum frame_class {
    USER,
    LIBRARY,
    ALLOCATOR
};

static const char allocator_binaries[] =
    "/lib(dwell|jemalloc|tcmalloc|mimalloc|[alt]san)[^/]*\\.so[^/]*$";
static const char library_binaries[] =
    "/(lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s|c\\+\\+|c\\+\\+abi|std)|ld)([-.][^/]*)?\\.so[^/]*$";
static const char allocator_names[] =
    "^(operator new|(__rustc::)?__(rust|rdl|rg)_(re)?alloc|dwell_heap_alloc$|(m|c|re)alloc$)";
static const char library_files[] =
    "/include/(c\\+\\+|([^/]+/)?(bits|c\\+\\+))/|/rustc[-/][^/]+/(library|vendor)/|^/rust/deps/|"
    "/rustlib/src/rust/library/|/hashbrown-[^/]+/src/";
/* Where there is no file to go by. "<Vec<T> as MyTrait>::f" is the user's. */
static const char library_names[] =
    "^((std|__gnu_cxx|__cxxabiv1|alloc|core|hashbrown)::|__cxa_|_start$|"
    "<[&\\[]*((std|alloc|core|hashbrown)::.*|[A-Z]\\]?|str) as (std|alloc|core|hashbrown)::|"
    "<(std|alloc|core|hashbrown)::(?!.* as ))";

struct classes {
    uint8_t *of_mappings;
    uint8_t *of_functions;
};

static void classify(const struct profile *profile, const struct classes *classes)
{
    AUTO_REGEX struct regex *allocator_binary = regex_create_fixed(allocator_binaries);
    AUTO_REGEX struct regex *library_binary = regex_create_fixed(library_binaries);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        struct text path = profile_text(profile, profile->mappings.items[i].file);
        classes->of_mappings[i] = regex_matches(allocator_binary, path) ? ALLOCATOR
                                  : regex_matches(library_binary, path) ? LIBRARY
                                                                        : USER;
    }
    AUTO_REGEX struct regex *allocator_name = regex_create_fixed(allocator_names);
    AUTO_REGEX struct regex *library_file = regex_create_fixed(library_files);
    AUTO_REGEX struct regex *library_name = regex_create_fixed(library_names);
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct function *function = &profile->functions.items[i];
        AUTO_FREE char *readable =
            demangle(profile_string(profile, function->system_name), DEMANGLE_SHORT);
        struct text name = readable ? text_of(readable) : profile_text(profile, function->name);
        bool is_library = function->file
                              ? regex_matches_id(library_file, &profile->strings, function->file)
                              : regex_matches(library_name, name) || text_is(name, FRAME_TRUNCATED);
        classes->of_functions[i] = regex_matches(allocator_name, name) ? ALLOCATOR
                                   : is_library                        ? LIBRARY
                                                                       : USER;
    }
}

/* Finds the innermost frame whose class is at most `wanted`. */
static bool find_innermost(const struct profile *profile, const struct sample *sample,
                           const struct classes *classes, enum frame_class wanted,
                           struct frame_position *position)
{
    for (uint32_t frame = 0; frame < sample->depth; frame++) {
        const struct location *location =
            &profile->locations.items[sample_frames(profile, sample)[frame]];
        if (location->mapping != NO_MAPPING && classes->of_mappings[location->mapping] > wanted)
            continue;
        for (uint32_t line = 0; line < location->line_count; line++) {
            *position = (struct frame_position){frame, line};
            if (classes->of_functions[location_lines(profile, location)[line].function] <= wanted)
                return true;
        }
    }
    return false;
}

void profile_hide_allocator_frames(struct profile *profile, size_t first_heap_type,
                                   size_t heap_type_count)
{
    AUTO_FREE uint8_t *of_mappings = must_malloc(profile->mappings.count);
    AUTO_FREE uint8_t *of_functions = must_malloc(profile->functions.count);
    const struct classes classes = {of_mappings, of_functions};
    classify(profile, &classes);
    CLEANUP(map_deinit) struct map shortened = {0};
    vector_each (sample, &profile->samples) {
        bool is_heap = false;
        for (size_t type = first_heap_type; type < first_heap_type + heap_type_count; type++)
            is_heap |= sample_values(profile, sample)[type] != 0;
        /* What a library allocates for itself, with no user code above, is charged to it. */
        struct frame_position leaf;
        if (is_heap && (find_innermost(profile, sample, &classes, USER, &leaf) ||
                        find_innermost(profile, sample, &classes, LIBRARY, &leaf)))
            profile_cut_stack(profile, sample, leaf, &shortened);
    }
}
