#include "profile/late_names.h"

#include "profile/binaries.h"
#include "profile/builder.h"
#include "symbols/debug_file.h"
#include "symbols/dwarf_file.h"

/* What the recorder left unknown in one binary. */
struct gaps {
    u32_vector locations; /* those with no line */
    bool has_go_lines;    /* elsewhere, from Go's own table, which survives stripping */
    bool has_dwarf_lines;
    bool lacks_symbols;
};

/* How much a file can tell. */
enum content {
    OTHER_BUILD,
    STRIPPED,
    SYMBOLS,
    DWARF,
};

/* As in "libfoo.so+0x1a40". */
static bool is_made_up(const char *name)
{
    const char *plus = strrchr(name, '+');
    return plus && starts_with(plus, "+0x");
}

static const struct function *outermost(const struct profile *profile,
                                        const struct location *location)
{
    return line_function(profile, location_lines(profile, location) + location->line_count - 1);
}

static enum content content_of(const struct elf_file *file)
{
    GElf_Shdr header;
    return has_dwarf(file)                              ? DWARF
           : elf_file_section(file, ".symtab", &header) ? SYMBOLS
                                                        : STRIPPED;
}

/* Opens the file of this build that tells the most. Returns its path, or NULL. */
static const char *open_best(struct elf_file *best, const path_list *paths, const char *build_id)
{
    const char *best_path = NULL;
    enum content most = OTHER_BUILD;
    vector_each (path, paths) {
        struct elf_file file;
        error_free(elf_file_open(&file, *path));
        if (strcmp(file.build_id, build_id) == 0 && content_of(&file) > most) {
            most = content_of(&file);
            best_path = *path;
            elf_file_deinit(best);
            *best = file;
        } else {
            elf_file_deinit(&file);
        }
    }
    return best_path;
}

/* NULL unless there is more to tell than the recorder knew, as reading symbols takes time. */
static struct symbolizer *find_symbolizer(const char *path, const char *build_id,
                                          const char *program, bool lacks_symbols,
                                          struct warnings *warnings)
{
    AUTO_PATHS path_list paths = {0};
    if (program)
        vector_push(&paths, copy_string(program));
    list_binary_paths(&paths, path, build_id);
    vector_push(&paths, copy_string(path));
    CLEANUP(elf_file_deinit) struct elf_file binary = {.descriptor = -1};
    CLEANUP(elf_file_deinit) struct elf_file debug = {.descriptor = -1};
    const char *found = open_best(&binary, &paths, build_id);
    struct debug_search search = {
        .path = found ?: path, .may_download = true, .warnings = warnings};
    if (!found)
        debug_file_find_by_id(&debug, build_id, NULL, &search);
    else if (!has_dwarf(&binary))
        debug_file_find(&debug, &binary, &search);
    struct symbolizer *symbolizer = NULL;
    if (GREATER(content_of(&binary), content_of(&debug)) >= (lacks_symbols ? SYMBOLS : DWARF))
        error_free(
            symbolizer_create(elf_file_reopen(found ? &binary : &debug), search.path, &symbolizer));
    return symbolizer;
}

/* Of a binary that it could not read, the recorder kept offsets in the file, and no extent. */
static bool find_address(const struct elf_file *file, const struct mapping *mapping,
                         uint64_t *address)
{
    if (mapping->limit)
        return true;
    GElf_Shdr header;
    const struct elf_segment *code = elf_file_code_at_offset(file, *address, 1);
    if (!code || !elf_file_section(file, ".text", &header)) /* a debug file has other offsets */
        return false;
    *address += code->start - code->file_offset;
    return true;
}

static void rename_location(struct profile_builder *builder, struct location *location,
                            struct source_frames frames)
{
    struct profile *profile = builder->profile;
    string_id recorded = outermost(profile, location)->system_name;
    location->first_line = (uint32_t)profile->lines.count;
    location->line_count = (uint32_t)frames.count;
    vector_each (frame, &frames) {
        string_id name =
            is_made_up(frame->symbol) ? recorded : profile_intern(profile, frame->symbol);
        struct function function = {.name = name,
                                    .system_name = name,
                                    .file = profile_intern(profile, frame->file),
                                    .start_line = frame->start_line};
        vector_push(&profile->lines,
                    {.function = builder_function(builder, function), .line = frame->line});
    }
}

static bool has_build_id(const char *path, const char *build_id)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    error_free(elf_file_open(&file, path));
    return strcmp(file.build_id, build_id) == 0;
}

static void fill_gaps(struct profile_builder *builder, const struct mapping *mapping,
                      const struct gaps *gaps, const char *program, struct warnings *warnings)
{
    struct profile *profile = builder->profile;
    const char *path = profile_string(profile, mapping->file);
    const char *build_id = profile_string(profile, mapping->build_id);
    /* dwell's own libraries have no lines to find. */
    if (!gaps->locations.count ||
        HAS_PREFIX(path_base(path), "libdwell-preload", "libdwell-injected", "libdwell-gate"))
        return;
    if (!mapping->build_id) {
        if (program && gaps->lacks_symbols && mapping == profile->mappings.items)
            warnings_add(warnings, "no names from %s: %s has no build id to match it by", program,
                         path);
        return;
    }
    /* Even a binary with DWARF has a few stubs without lines, which are not worth reading it for.
     */
    bool was_well_named = gaps->has_dwarf_lines || (gaps->has_go_lines && !gaps->lacks_symbols);
    if (was_well_named && !(program && has_build_id(program, build_id)))
        return;
    AUTO_BINARY struct binary binary = {
        .symbolizer = find_symbolizer(path, build_id, program, gaps->lacks_symbols, warnings)};
    if (!binary.symbolizer)
        return;
    symbolizer_allow_downloads(binary.symbolizer);
    vector_each (index, &gaps->locations) {
        struct location *location = &profile->locations.items[*index];
        uint64_t address = location->address;
        if (find_address(symbolizer_file(binary.symbolizer), mapping, &address))
            rename_location(builder, location, symbolizer_lookup(binary.symbolizer, address));
    }
    symbolizer_take_warnings(binary.symbolizer, warnings);
}

void profile_add_late_names(struct profile *profile, struct late_name_options options,
                            struct warnings *warnings)
{
    if (!options.is_wanted)
        return;
    AUTO_FREE struct gaps *by_mapping = must_calloc(profile->mappings.count, sizeof *by_mapping);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (location->mapping == NO_MAPPING || !location->line_count)
            continue;
        struct gaps *gaps = &by_mapping[location->mapping];
        const struct function *function = outermost(profile, location);
        if (function->file) {
            struct text file = profile_text(profile, function->file);
            bool is_go = text_ends_with(file, ".go") || text_ends_with(file, ".s") ||
                         text_is(file, "<autogenerated>");
            gaps->has_go_lines |= is_go;
            gaps->has_dwarf_lines |= !is_go;
        } else {
            gaps->lacks_symbols |= is_made_up(profile_string(profile, function->system_name));
            vector_push(&gaps->locations, i);
        }
    }
    AUTO_BUILDER struct profile_builder builder = {.profile = profile};
    for (size_t i = 0; i < profile->mappings.count; i++) {
        fill_gaps(&builder, &profile->mappings.items[i], &by_mapping[i], options.program, warnings);
        vector_free(&by_mapping[i].locations);
    }
}
