#include "profile/binaries.h"

#include <strings.h>
#include <unistd.h>

#include "symbols/debug_file.h"

enum {
    PAGE = 4096
};

static bool find_bias(const struct elf_file *file, const struct mapping *mapping, uint64_t *bias)
{
    *bias = 0;
    if (file->header.e_type == ET_EXEC || (!mapping->start && !mapping->file_offset &&
                                           (!mapping->limit || mapping->limit == UINT64_MAX)))
        return true;
    *bias = mapping->start - mapping->file_offset;
    const struct elf_segment *code =
        elf_file_code_at_offset(file, mapping->file_offset, mapping->limit - mapping->start);
    if (!code) /* A file of debug information has no code, and its build id vouches for it. */
        return mapping->build_id != 0;
    *bias -= code->start - code->file_offset;
    /* With no build id, the size of the code is the only sign of another version. */
    uint64_t file_end = code->file_offset + (code->end - code->start);
    uint64_t mapped_end = mapping->file_offset + (mapping->limit - mapping->start);
    return mapping->build_id || (file_end + PAGE - 1) / PAGE == (mapped_end + PAGE - 1) / PAGE;
}

static struct error *open_as(struct binary *binary, const struct profile *profile,
                             const struct mapping *mapping, int descriptor, const char *path)
{
    *binary = (struct binary){0};
    TRY(symbolizer_create(descriptor, path, &binary->symbolizer));
    symbolizer_allow_downloads(binary->symbolizer);
    const struct elf_file *file = symbolizer_file(binary->symbolizer);
    const char *wanted = profile_string(profile, mapping->build_id);
    if (*wanted && *file->build_id && strcasecmp(wanted, file->build_id) != 0)
        return error_new("its build id is %s, and the profile's is %s", file->build_id, wanted);
    if (!find_bias(file, mapping, &binary->bias))
        return error_new("it is not the version that was profiled: its code has another size");
    return NULL;
}

struct error *binary_init(struct binary *binary, const struct profile *profile,
                          const struct mapping *mapping)
{
    const char *path = profile_string(profile, mapping->file);
    const struct mapping *program = profile->mappings.items;
    *binary = (struct binary){0};
    if (mapping != program && !mapping->build_id && !mapping->is_users_choice &&
        access(profile_string(profile, program->file), F_OK) != 0)
        return error_new("the libraries here: the program is missing, so the profile may be from "
                         "another machine");
    struct error *error = open_as(binary, profile, mapping, elf_open_path(path), path);
    CLEANUP(elf_file_deinit) struct elf_file debug = {.descriptor = -1};
    if (error && !mapping->is_users_choice &&
        debug_file_find_by_id(&debug, profile_string(profile, mapping->build_id), NULL,
                              &(struct debug_search){.path = path, .may_download = true})) {
        error_free(error);
        binary_deinit(binary);
        error = open_as(binary, profile, mapping, elf_file_reopen(&debug), path);
    }
    return error_wrap(error, "%s", path);
}

void binary_deinit(struct binary *binary)
{
    symbolizer_destroy(TAKE(binary->symbolizer));
}

static void search_binary_path(struct profile *profile, struct mapping *mapping,
                               struct warnings *warnings)
{
    AUTO_PATHS path_list paths = {0};
    list_binary_paths(&paths, profile_string(profile, mapping->file),
                      profile_string(profile, mapping->build_id));
    vector_each (path, &paths) {
        AUTO_BINARY struct binary binary;
        struct error *error = open_as(&binary, profile, mapping, elf_open_path(*path), *path);
        if (!error) {
            mapping->is_users_choice = true;
            mapping->file = profile_intern(profile, *path);
            return;
        }
        if (binary.symbolizer)
            warnings_add(warnings, "ignoring %s: %s", *path, error->message);
        error_free(error);
    }
}

/* The mapping that has the file's build id, or else the first. */
static struct mapping *mapping_for(struct profile *profile, const char *program,
                                   struct warnings *warnings)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    error_free(elf_file_open(&file, program));
    vector_each (mapping, &profile->mappings)
        if (*file.build_id &&
            strcasecmp(file.build_id, profile_string(profile, mapping->build_id)) == 0)
            return mapping;
    /* If the mapping has no names yet, the attempt to give it some says this. */
    struct mapping *first = profile->mappings.items;
    if (first->has_functions && first->build_id)
        warnings_add(warnings,
                     "no names from %s: it matches no binary that was profiled: its build id is "
                     "%s, and the program's is %s",
                     program, *file.build_id ? file.build_id : "missing",
                     profile_string(profile, first->build_id));
    return first;
}

void profile_locate_binaries(struct profile *profile, const char *program, const char *build_id,
                             struct warnings *warnings)
{
    if (!profile->mappings.count) {
        vector_push(&profile->mappings, {0});
        vector_each (location, &profile->locations)
            location->mapping = 0;
    }
    struct mapping *first = profile->mappings.items;
    if (build_id && !first->build_id)
        first->build_id = profile_intern(profile, build_id);
    struct mapping *given = program ? mapping_for(profile, program, warnings) : NULL;
    if (given) {
        given->is_users_choice = true;
        given->file = profile_intern(profile, program);
    }
    vector_each (mapping, &profile->mappings)
        if (mapping != given)
            search_binary_path(profile, mapping, warnings);
}
