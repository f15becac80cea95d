#include "profile/binaries.h"
#include "profile/builder.h"

static bool is_placeholder(const struct profile *profile, const struct location *location)
{
    return location->line_count == 1 &&
           text_is(profile_text(profile,
                                line_function(profile, location_lines(profile, location))->name),
                   UNNAMED_RUNTIME_FRAME);
}

static bool needs_names(const struct profile *profile, const struct location *location, bool force)
{
    if (location->mapping == NO_MAPPING || !location->address)
        return false;
    const struct mapping *mapping = &profile->mappings.items[location->mapping];
    bool claims_names =
        mapping->has_functions || mapping->has_filenames || mapping->has_line_numbers;
    return force || (!claims_names && (!location->line_count || is_placeholder(profile, location)));
}

static void name_location(struct profile_builder *builder, const struct binary *binary,
                          struct location *location, bool names_only)
{
    struct profile *profile = builder->profile;
    uint64_t address = location->address - binary->bias;
    if (!symbolizer_covers(binary->symbolizer, address))
        return;
    struct source_frames frames = symbolizer_lookup(binary->symbolizer, address);
    if (is_placeholder(profile, location))
        frames.count = 1; /* Go's text lists each inlined call as a frame already */
    else if (names_only)
        frames = (struct source_frames){&vector_last(&frames), 1};
    struct mapping *mapping = &profile->mappings.items[location->mapping];
    location->first_line = (uint32_t)profile->lines.count;
    location->line_count = (uint32_t)frames.count;
    location->is_folded = false;
    vector_each (frame, &frames) {
        string_id name = profile_intern(profile, frame->symbol);
        struct function function = {.name = name,
                                    .system_name = name,
                                    .file = profile_intern(profile, names_only ? "" : frame->file),
                                    .start_line = names_only ? 0 : frame->start_line};
        vector_push(&profile->lines, {.function = builder_function(builder, function),
                                      .line = names_only ? 0 : frame->line,
                                      .column = 0});
        mapping->has_functions = mapping->has_inline_frames = true;
        mapping->has_filenames |= function.file != 0;
        mapping->has_line_numbers |= vector_last(&profile->lines).line != 0;
    }
}

/* Such as the vDSO, and anonymous memory. */
static bool is_never_a_file(const char *path)
{
    return *path_base(path) == '[' || starts_with(path_base(path), "linux-vdso") ||
           starts_with(path, "//anon") || starts_with(path, "/memfd:") ||
           starts_with(path, "/dev/");
}

static void symbolize_mapping(struct profile_builder *builder, size_t index,
                              const u32_vector *locations, bool names_only,
                              struct warnings *warnings)
{
    struct profile *profile = builder->profile;
    const struct mapping *mapping = &profile->mappings.items[index];
    if (!mapping->file) {
        bool has_no_name = false;
        vector_each (location, locations)
            has_no_name |= !profile->locations.items[*location].line_count;
        if (index == 0 && has_no_name)
            warnings_add(warnings, "the profile does not name its program; to get names, put the "
                                   "binary before the profile on the command line");
        return;
    }
    if (is_never_a_file(profile_string(profile, mapping->file)))
        return;
    AUTO_BINARY struct binary binary;
    struct error *error = binary_init(&binary, profile, mapping);
    if (error) {
        warnings_add(warnings, "no names from %s (PPROF_BINARY_PATH says where else to look)",
                     error->message);
        error_free(error);
        return;
    }
    vector_each (location, locations)
        name_location(builder, &binary, &profile->locations.items[*location], names_only);
    symbolizer_take_warnings(binary.symbolizer, warnings);
}

void profile_symbolize(struct profile *profile, struct symbolize_options options,
                       struct warnings *warnings)
{
    AUTO_FREE u32_vector *by_mapping = must_calloc(profile->mappings.count, sizeof *by_mapping);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        if (needs_names(profile, &profile->locations.items[i], options.force))
            vector_push(&by_mapping[profile->locations.items[i].mapping], i);
    AUTO_BUILDER struct profile_builder builder = {profile};
    for (size_t i = 0; i < profile->mappings.count; i++) {
        if (by_mapping[i].count)
            symbolize_mapping(&builder, i, &by_mapping[i], options.names_only, warnings);
        vector_free(&by_mapping[i]);
    }
}
