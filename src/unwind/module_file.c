/*
 * A path says only where to look first. By the time dwell opens it, the file there may be a newer
 * version, or belong to another root. So each candidate must prove that it is the mapped file:
 *
 * - by its build id, if the kernel told of one;
 * - else by its inode, unless it was written after it was mapped;
 * - else by having the same headers and unwind tables as the process's memory. That is for
 *   overlayfs, where the kernel and stat() may give different inode numbers for one file.
 *
 * If no candidate does, the file is rebuilt from the process's memory.
 */
#include "unwind/module_file.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "symbols/debug_file.h"
#include "unwind/memory_image.h"

enum {
    MAX_COMPARED = 1 << 20,
    MAX_MAPS_SIZE = 256 << 20,
};

struct file_search {
    struct elf_file *file;
    struct file_identity identity;
    struct file_sighting sighting;
    enum file_origin failure;
    bool has_read_maps;
    uint64_t header_address; /* or 0 */
};

bool is_system_library_path(const char *path)
{
    return HAS_PREFIX(path, "/lib/", "/lib32/", "/lib64/", "/libx32/", "/usr/lib/", "/usr/lib32/",
                      "/usr/lib64/", "/usr/libx32/", "/usr/libexec/");
}

struct text path_before_deletion(const char *path)
{
    static const char deleted[] = " (deleted)";
    struct text text = text_of(path);
    if (text_ends_with(text, deleted))
        text.length -= strlen(deleted);
    return text;
}

static bool succeeded(struct error *error)
{
    error_free(error);
    return !error;
}

/* Every 64-bit process has the same vDSO as ours. */
static int open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    return header ? elf_open_bytes(header,
                                   header->e_shoff + (size_t)header->e_shnum * header->e_shentsize)
                  : -1;
}

/* Where the process has the start of the file now, or 0. */
static uint64_t find_header(struct file_search *search)
{
    if (search->has_read_maps)
        return search->header_address;
    search->has_read_maps = true;
    const struct file_identity *identity = &search->identity;
    struct file_sighting sighting = search->sighting;
    AUTO_FREE char *path = format_string("/proc/%d/maps", sighting.pid);
    AUTO_BUFFER struct buffer maps = {0};
    if (!read_file(path, MAX_MAPS_SIZE, &maps))
        return 0;
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&maps), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        /* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH" */
        uint64_t start = strtoull(line, &line, 16);
        uint64_t numbers[5];
        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            numbers[i] = strtoull(line, NULL, i == 4 ? 10 : 16);
            line += strspn(line, " ");
            line += strcspn(line, " ");
        }
        uint64_t offset = numbers[2], inode = numbers[4];
        struct text name = path_before_deletion(line + strspn(line, " "));
        bool is_same = identity->inode ? inode == identity->inode
                                       : name.length == strlen(identity->path) &&
                                             text_starts_with(name, identity->path);
        if (offset || !is_same)
            continue;
        /* One file may be loaded twice. Its header is below its code, and not below its bias. */
        if (sighting.end ? start <= sighting.start
                         : start >= sighting.start && !search->header_address)
            search->header_address = start;
    }
    return search->header_address;
}

static bool memory_holds(pid_t pid, uint64_t address, struct cursor expected)
{
    size_t size = LESSER(cursor_left(&expected), MAX_COMPARED);
    AUTO_FREE void *actual = must_malloc(size + 1);
    return size && process_memory_read(pid, address, actual, size) &&
           memcmp(actual, expected.at, size) == 0;
}

/* Code is left out, as hooks and breakpoints change it. The unwind tables have its layout. */
static bool matches_memory(struct file_search *search)
{
    const struct elf_file *file = search->file;
    uint64_t header = find_header(search);
    if (!header || !file->segments.count)
        return false;
    const struct elf_segment *first = file->segments.items;
    uint64_t bias = header - (first->start - first->file_offset);
    struct cursor headers = file->bytes;
    if (first->executable)
        headers = cursor_take(&headers, file->header.e_phoff + (uint64_t)file->header.e_phnum *
                                                                   file->header.e_phentsize);
    else
        headers = cursor_take(&headers, first->file_offset + first->end - first->start);
    return memory_holds(search->sighting.pid, header, headers) &&
           (!file->eh_frame_header ||
            memory_holds(search->sighting.pid, bias + file->eh_frame_header,
                         elf_file_at(file, file->eh_frame_header)));
}

static bool is_on_overlay(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool is_mapped_file(struct file_search *search, const char *path)
{
    const struct file_identity *identity = &search->identity;
    const struct stat *status = &search->file->status;
    if (!search->sighting.pid)
        return true;
    if (*identity->build_id)
        return strcmp(identity->build_id, search->file->build_id) == 0;
    if (search->sighting.pid == PAST_PROCESS)
        return timespec_ns(status->st_ctim) <= identity->mapped_ns &&
               (!identity->inode || identity->inode == status->st_ino || is_on_overlay(path));
    if (identity->modified_ns && identity->inode == status->st_ino &&
        identity->modified_ns == timespec_ns(status->st_mtim))
        return true;
    /* A copy can keep an old modification time, but not an old status-change time. */
    bool is_older = timespec_ns(status->st_ctim) <= identity->mapped_ns;
    if (!identity->modified_ns && identity->inode == status->st_ino &&
        (is_older || !identity->mapped_ns))
        return true;
    if (find_header(search))
        return (identity->inode == status->st_ino || is_on_overlay(path)) && matches_memory(search);
    /* With no memory to compare, it has at least been at this path since before it was mapped. */
    return is_older && !starts_with(path, "/proc/") && is_on_overlay(path);
}

PRINTF_LIKE(2, 3) static bool try_path(struct file_search *search, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = vformat_string(format, arguments);
    va_end(arguments);
    int descriptor = elf_open_path(path);
    if (descriptor < 0) {
        if (errno == EMFILE || errno == ENFILE)
            search->failure = FILE_NO_DESCRIPTOR;
        else if (errno == EACCES && !starts_with(path, "/proc/"))
            search->failure = FILE_DENIED;
        return false;
    }
    /* Packages replace a file by renaming. Anything else may be overwritten in place. */
    bool is_elf = succeeded(is_system_library_path(search->identity.path) ||
                                    starts_with(search->identity.path, "/usr/bin/")
                                ? elf_file_init(search->file, descriptor)
                                : elf_file_init_copy(search->file, descriptor));
    if (is_elf && is_mapped_file(search, path))
        return true;
    if (search->identity.inode == search->file->status.st_ino)
        search->failure = is_elf || search->identity.modified_ns ? FILE_OVERWRITTEN : FILE_NOT_ELF;
    elf_file_deinit(search->file);
    return false;
}

/* A file with no path, such as a memfd, may still be open in the process. */
static bool try_descriptors(struct file_search *search)
{
    AUTO_FREE char *path = format_string("/proc/%d/fd", search->sighting.pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        char target[PATH_MAX] = "";
        found = readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
                starts_with(target, search->identity.path) &&
                try_path(search, "%s/%s", path, entry->d_name);
    }
    closedir(folder);
    return found;
}

static bool try_memory(struct file_search *search)
{
    const pid_t *pid = &search->sighting.pid;
    uint64_t header = find_header(search);
    char byte;
    if (!process_memory_read(*pid, header, &byte, sizeof byte) && errno == EPERM &&
        search->failure == FILE_GONE_AND_UNMAPPED)
        search->failure = FILE_GONE_AND_MEMORY_DENIED;
    /* What is mapped of an overwritten file shows the new bytes. */
    if (!header || search->failure == FILE_OVERWRITTEN)
        return false;
    const char *build_id = search->identity.build_id;
    if (succeeded(elf_file_init(search->file,
                                memory_image_rebuild(process_memory_reader(pid), header))) &&
        (!*build_id || strcmp(build_id, search->file->build_id) == 0))
        return true;
    elf_file_deinit(search->file);
    return false;
}

char *perf_cache_path(const char *build_id, const char *name)
{
    const char *folder = getenv("PERF_BUILDID_DIR");
    return format_string("%s%s/.build-id/%.2s/%s/%s", folder ?: getenv("HOME") ?: "",
                         folder ? "" : "/.debug", build_id, build_id + strnlen(build_id, 2), name);
}

static enum file_origin open_of_past(struct file_search *search)
{
    const struct file_identity *identity = &search->identity;
    bool is_vdso = strcmp(identity->path, VDSO_PATH) == 0;
    if (is_vdso && succeeded(elf_file_init(search->file, open_vdso())) &&
        (!*identity->build_id || strcmp(identity->build_id, search->file->build_id) == 0))
        return FILE_ORIGINAL;
    elf_file_deinit(search->file);
    AUTO_PATHS path_list paths = {0};
    if (!is_vdso)
        vector_push(&paths, copy_string(identity->path));
    if (*identity->build_id) {
        vector_push(&paths, perf_cache_path(identity->build_id, is_vdso ? "vdso" : "elf"));
        list_binary_paths(&paths, identity->path, identity->build_id);
    }
    vector_each (path, &paths)
        if (try_path(search, "%s", *path))
            return FILE_ORIGINAL;
    return search->failure == FILE_DENIED || search->failure == FILE_NO_DESCRIPTOR ? search->failure
                                                                                   : FILE_NOT_HERE;
}

enum file_origin module_file_open(struct elf_file *file, const struct file_identity *identity,
                                  struct file_sighting sighting)
{
    *file = (struct elf_file){.descriptor = -1};
    struct file_search search = {.file = file,
                                 .identity = *identity,
                                 .sighting = sighting,
                                 .failure = FILE_GONE_AND_UNMAPPED};
    pid_t pid = sighting.pid;
    if (pid == PAST_PROCESS)
        return open_of_past(&search);
    if (strcmp(identity->path, VDSO_PATH) == 0)
        return succeeded(elf_file_init(file, open_vdso())) ? FILE_ORIGINAL : FILE_NO_DESCRIPTOR;
    if (try_path(&search, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, sighting.start,
                 sighting.end) ||
        try_path(&search, "/proc/%d/root%s", pid, identity->path) ||
        try_path(&search, "%s", identity->path) || try_path(&search, "/proc/%d/exe", pid) ||
        try_descriptors(&search))
        return FILE_ORIGINAL;
    return try_memory(&search) ? FILE_REBUILT : search.failure;
}
