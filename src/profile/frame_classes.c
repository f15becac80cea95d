#include "profile/frame_classes.h"

#include "base/regex.h"
#include "recording/chunk.h"
#include "symbols/demangle.h"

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
/* Frames in brackets, and the libc in a static program, which has no files. */
static const char waiting_names[] =
    "^(\\[|_[^ZR]|(pthread|sem|epoll|futex|do_futex|clock)_|syscall$|(u|nano)?sleep$|pause$|"
    "p?(read|write|poll|select)(v|64)?$|(recv|send)(from|to|msg)?$|accept4?$|connect$|"
    "f(data)?sync$|wait(pid|id|4)?$|flock$|sig(timed)?wait$)";

void frame_classes_init(struct frame_classes *classes, const struct profile *profile)
{
    classes->of_mappings = must_malloc(profile->mappings.count);
    classes->of_functions = must_malloc(profile->functions.count);
    AUTO_REGEX struct regex *allocator_binary = regex_create_fixed(allocator_binaries);
    AUTO_REGEX struct regex *library_binary = regex_create_fixed(library_binaries);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        struct text path = profile_text(profile, profile->mappings.items[i].file);
        classes->of_mappings[i] = regex_matches(allocator_binary, path) ? FRAME_OF_ALLOCATOR
                                  : regex_matches(library_binary, path) ? FRAME_OF_LIBRARY
                                                                        : FRAME_OF_USER;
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
        classes->of_functions[i] = regex_matches(allocator_name, name) ? FRAME_OF_ALLOCATOR
                                   : is_library                        ? FRAME_OF_LIBRARY
                                                                       : FRAME_OF_USER;
    }
}

void frame_classes_init_for_waits(struct frame_classes *classes, const struct profile *profile)
{
    frame_classes_init(classes, profile);
    AUTO_REGEX struct regex *waiting_name = regex_create_fixed(waiting_names);
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct function *function = &profile->functions.items[i];
        if (!function->file && regex_matches(waiting_name, profile_text(profile, function->name)))
            classes->of_functions[i] = FRAME_OF_LIBRARY;
    }
}

bool frame_classes_find(const struct frame_classes *classes, const struct profile *profile,
                        const struct sample *sample, enum frame_class wanted,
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

void frame_classes_deinit(struct frame_classes *classes)
{
    free(classes->of_mappings);
    free(classes->of_functions);
}
