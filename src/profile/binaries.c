#include "profile/binaries.h"

#include <glob.h>
#include <strings.h>
#include <unistd.h>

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
                             const struct mapping *mapping, const char *path)
{
    *binary = (struct binary){0};
    TRY(symbolizer_create(elf_open_path(path), path, &binary->symbolizer));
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
    return error_wrap(open_as(binary, profile, mapping, path), "%s", path);
}

void binary_deinit(struct binary *binary)
{
    symbolizer_destroy(TAKE(binary->symbolizer));
}

struct search {
    struct profile *profile;
    struct mapping *mapping;
    struct warnings *warnings;
};

PRINTF_LIKE(2, 3) static bool try_path(const struct search *search, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = vformat_string(format, arguments);
    va_end(arguments);
    AUTO_BINARY struct binary binary;
    struct error *error = open_as(&binary, search->profile, search->mapping, path);
    search->mapping->is_users_choice = !error;
    if (!error)
        search->mapping->file = profile_intern(search->profile, path);
    else if (binary.symbolizer)
        warnings_add(search->warnings, "ignoring %s: %s", path, error->message);
    error_free(error);
    return !error;
}

static bool try_folder_of_build(const struct search *search, const char *root, const char *id)
{
    AUTO_FREE char *pattern = format_string("%s/%s/*", root, id);
    CLEANUP(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (try_path(search, "%s", found.gl_pathv[i]))
            return true;
    return false;
}

/* The places that pprof documents for PPROF_BINARY_PATH. */
static bool search_root(const struct search *search, const char *root)
{
    const char *id = profile_string(search->profile, search->mapping->build_id);
    const char *path = profile_string(search->profile, search->mapping->file);
    const char *name = path_base(path);
    int folder_length = (int)(name - path);
    bool has_id = strlen(id) > 2 && !id[strspn(id, "0123456789abcdefABCDEF")];
    if (has_id &&
        (try_path(search, "%s/%s/%s", root, id, name) || try_folder_of_build(search, root, id) ||
         try_path(search, "%s/%s/%s", root, path, id) ||
         try_path(search, "%s/%.2s/%s.debug", root, id, id + 2)))
        return true;
    return *name &&
           (try_path(search, "%s/%s", root, name) || try_path(search, "%s/%s", root, path) ||
            try_path(search, "%s/%s.debug", root, path) ||
            try_path(search, "%s/%.*s.debug/%s.debug", root, folder_length, path, name) ||
            try_path(search, "%s/usr/lib/debug/%s.debug", root, path));
}

static char *search_path(void)
{
    const char *given = getenv("PPROF_BINARY_PATH");
    const char *home = getenv("HOME");
    return given && *given ? copy_string(given)
                           : format_string("%s/pprof/binaries", home ? home : "");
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
    first->is_users_choice = program != NULL;
    if (program)
        first->file = profile_intern(profile, program);
    vector_each (mapping, &profile->mappings) {
        AUTO_FREE char *roots = search_path();
        for (char *rest = roots, *root;
             !(program && mapping == first) && (root = strsep(&rest, ":"));)
            if (access(root, X_OK) == 0 &&
                search_root(&(struct search){profile, mapping, warnings}, root))
                break;
    }
}
