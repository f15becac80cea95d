#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>

struct search {
    struct elf_file *debug;
    const struct elf_file *binary;
    GElf_Word checksum;
};

static bool belongs(const struct search *search)
{
    const struct elf_file *debug = search->debug;
    const struct elf_file *binary = search->binary;
    if (debug->status.st_ino == binary->status.st_ino &&
        debug->status.st_dev == binary->status.st_dev)
        return false;
    if (*binary->build_id)
        return strcmp(debug->build_id, binary->build_id) == 0;
    return libdeflate_crc32(0, debug->bytes.at, cursor_left(&debug->bytes)) == search->checksum;
}

PRINTF_LIKE(2, 3) static bool try_path(const struct search *search, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = vformat_string(format, arguments);
    va_end(arguments);
    struct error *error = elf_file_open(search->debug, path);
    if (!error && belongs(search))
        return true;
    error_free(error);
    elf_file_deinit(search->debug);
    return false;
}

bool debug_file_open(struct elf_file *debug, const struct elf_file *binary, const char *path)
{
    *debug = (struct elf_file){.descriptor = -1};
    struct search search = {debug, binary, 0};
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &search.checksum);
    AUTO_FREE char *folder = copy_prefix(path, (size_t)(path_base(path) - path));
    const char *extra_roots = getenv("DWELL_DEBUG_PATH");
    AUTO_FREE char *roots = format_string("%s:/usr/lib/debug", extra_roots ? extra_roots : "");

    char *rest = NULL;
    for (char *root = strtok_r(roots, ":", &rest); root; root = strtok_r(NULL, ":", &rest)) {
        const char *id = binary->build_id;
        if (*id && try_path(&search, "%s/.build-id/%.2s/%s.debug", root, id, id + 2))
            return true;
        if (link && try_path(&search, "%s/%s%s", root, folder, link))
            return true;
    }
    return link && (try_path(&search, "%s%s", folder, link) ||
                    try_path(&search, "%s.debug/%s", folder, link));
}
