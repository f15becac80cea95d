#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libdeflate.h>
#include <pthread.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "symbols/debuginfod.h"
#include "symbols/mini_debug_info.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

enum {
    MAX_HELD_FOLDERS = 48
};

/*
 * Folders of other mount namespaces. An open descriptor keeps one reachable when its namespace has
 * gone. All are searched for every binary, which is safe, as a file is taken only if it matches.
 */
static struct {
    pthread_mutex_t lock;
    int descriptors[MAX_HELD_FOLDERS];
    size_t added; /* the newest replaces the oldest */
} held = {.lock = PTHREAD_MUTEX_INITIALIZER};

void path_list_deinit(path_list *paths)
{
    vector_each (path, paths)
        free(*path);
    vector_free(paths);
}

#define add_path(paths, ...) vector_push(paths, format_string(__VA_ARGS__))

/* With its final slash. To free. */
static char *folder_of(const char *path)
{
    return copy_prefix(path, (size_t)(path_base(path) - path));
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void hold_folder(pid_t pid, const char *folder)
{
    AUTO_FREE char *rooted = format_string("/proc/%d/root%s", pid, folder);
    struct stat theirs;
    struct stat known;
    if (stat(rooted, &theirs) != 0 || (stat(folder, &known) == 0 && is_same_inode(&known, &theirs)))
        return;
    pthread_mutex_lock(&held.lock);
    bool is_held = false;
    for (size_t i = 0; i < LESSER(held.added, MAX_HELD_FOLDERS); i++)
        is_held |= fstat(held.descriptors[i], &known) == 0 && is_same_inode(&known, &theirs);
    int descriptor = is_held ? -1 : open(rooted, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        int *slot = &held.descriptors[held.added % MAX_HELD_FOLDERS];
        if (held.added++ >= MAX_HELD_FOLDERS)
            close(*slot);
        *slot = descriptor;
    }
    pthread_mutex_unlock(&held.lock);
}

void debug_search_add_process(pid_t pid, const char *binary_path)
{
    if (*binary_path != '/')
        return;
    AUTO_FREE char *folder = folder_of(binary_path);
    hold_folder(pid, SYSTEM_FOLDER);
    hold_folder(pid, folder);
}

static void add_folders_of(path_list *folders, const char *list)
{
    AUTO_FREE char *copy = copy_string(list);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));)
        if (access(folder, X_OK) == 0)
            add_path(folders, "%s", folder);
}

static path_list debug_folders(void)
{
    path_list folders = {0};
    add_folders_of(&folders, getenv("DWELL_DEBUG_PATH") ?: "");
    add_folders_of(&folders, SYSTEM_FOLDER);
    pthread_mutex_lock(&held.lock);
    for (size_t i = 0; i < LESSER(held.added, MAX_HELD_FOLDERS); i++)
        add_path(&folders, "/proc/self/fd/%d", held.descriptors[i]);
    pthread_mutex_unlock(&held.lock);
    return folders;
}

/* A build id can come from someone else's profile, and becomes part of paths and URLs. */
static bool is_build_id(const char *id)
{
    return strlen(id) > 2 && !id[strspn(id, "0123456789abcdefABCDEF")];
}

static void list_debug_paths(path_list *paths, const char *binary_path, const char *id,
                             const char *link)
{
    AUTO_FREE char *folder = folder_of(binary_path);
    AUTO_PATHS path_list roots = debug_folders();
    bool is_relative = link && *link != '/';
    vector_each (root, &roots) {
        if (is_build_id(id))
            add_path(paths, "%s/.build-id/%.2s/%s.debug", *root, id, id + 2);
        if (is_relative) {
            add_path(paths, "%s/%s%s", *root, folder, link);
            add_path(paths, "%s/%s", *root, link);
            add_path(paths, "%s/.debug/%s", *root, link);
        } else if (link && starts_with(link, SYSTEM_FOLDER "/")) {
            add_path(paths, "%s%s", *root, link + strlen(SYSTEM_FOLDER));
        }
    }
    if (link)
        add_path(paths, "%s%s", is_relative ? folder : "", link);
    if (is_relative)
        add_path(paths, "%s.debug/%s", folder, link);
    char *cached = is_build_id(id) ? debuginfod_cached_path(id) : NULL;
    /* An empty file is the cache's note that no server had it. */
    struct stat status;
    if (cached && stat(cached, &status) == 0 && status.st_size)
        add_path(paths, "%s", cached);
    free(cached);
}

struct wanted {
    const char *build_id;
    const char *link;
    GElf_Word checksum;            /* tells the file where there is no build id */
    const struct elf_file *binary; /* or NULL */
};

static struct error *check_match(const struct elf_file *debug, const struct wanted *wanted)
{
    if (*wanted->build_id && strcmp(debug->build_id, wanted->build_id) != 0)
        return error_new(*debug->build_id ? "it is from another build"
                                          : "it has no build id, or is cut short");
    if (!*wanted->build_id &&
        libdeflate_crc32(0, debug->bytes.at, cursor_left(&debug->bytes)) != wanted->checksum)
        return error_new("it is from another build");
    size_t sections;
    return elf_getshdrnum(debug->elf, &sections) == 0 && sections ? NULL
                                                                  : error_new("it is cut short");
}

/* Keeps in `refusal` why the first file that was there could not be used. */
static bool try_path(struct elf_file *debug, const char *path, const struct wanted *wanted,
                     struct error **refusal)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        DEBUG_LOG(DEBUG_SYMBOLS, "tried %s: %s", path, strerror(errno));
        return false;
    }
    if (wanted->binary && is_same_inode(&status, &wanted->binary->status))
        return false;
    struct error *error = elf_file_open(debug, path) ?: check_match(debug, wanted);
    DEBUG_LOG(DEBUG_SYMBOLS, "tried %s: %s", path, error ? error->message : "it matches");
    if (!error)
        return true;
    elf_file_deinit(debug);
    if (*refusal)
        error_free(error);
    else
        *refusal = error_wrap(error, "%s", path);
    return false;
}

static void warn(const struct debug_search *search, const char *what, struct error *error)
{
    if (error && search->warnings)
        warnings_add(search->warnings, "%s: %s", what, error->message);
    error_free(error);
}

static bool find(struct elf_file *debug, const struct wanted *wanted,
                 const struct debug_search *search)
{
    *debug = (struct elf_file){.descriptor = -1};
    AUTO_PATHS path_list paths = {0};
    list_debug_paths(&paths, search->path, wanted->build_id, wanted->link);
    DEBUG_LOG(DEBUG_SYMBOLS, "%s: looking for a debug file; build id %s, link %s", search->path,
              *wanted->build_id ? wanted->build_id : "none", wanted->link ?: "none");
    struct error *refusal = NULL;
    bool found = false;
    for (size_t i = 0; i < paths.count && !found; i++)
        found = try_path(debug, paths.items[i], wanted, &refusal);
    if (!found && search->may_download && is_build_id(wanted->build_id)) {
        AUTO_FREE char *downloaded = NULL;
        warn(search, "no debug files from DEBUGINFOD_URLS",
             debuginfod_download(wanted->build_id, &downloaded));
        found = downloaded && try_path(debug, downloaded, wanted, &refusal);
    }
    if (found)
        error_free(refusal);
    else
        warn(search, "ignoring a debug file", refusal);
    return found;
}

bool debug_file_find(struct elf_file *debug, const struct elf_file *binary,
                     const struct debug_search *search)
{
    struct wanted wanted = {.build_id = binary->build_id, .binary = binary};
    wanted.link = dwelf_elf_gnu_debuglink(binary->elf, &wanted.checksum);
    if (!find(debug, &wanted, search))
        warn(search, "cannot read .gnu_debugdata",
             error_wrap(mini_debug_info_open(debug, binary), "%s", search->path));
    return debug->elf != NULL;
}

bool debug_file_open(struct elf_file *debug, const struct elf_file *binary, const char *path)
{
    return debug_file_find(debug, binary, &(struct debug_search){.path = path});
}

bool debug_file_find_by_id(struct elf_file *debug, const char *build_id, const char *link,
                           const struct debug_search *search)
{
    *debug = (struct elf_file){.descriptor = -1};
    return is_build_id(build_id) &&
           find(debug, &(struct wanted){.build_id = build_id, .link = link}, search);
}

void list_package_paths(path_list *paths, const char *binary_path)
{
    add_path(paths, "%s.dwp", binary_path);
    if (text_ends_with(text_of(binary_path), ".debug"))
        add_path(paths, "%.*s.dwp", (int)(strlen(binary_path) - strlen(".debug")), binary_path);
    AUTO_PATHS path_list roots = debug_folders();
    vector_each (root, &roots) {
        add_path(paths, "%s/%s.dwp", *root, binary_path);
        add_path(paths, "%s/%s.dwp", *root, path_base(binary_path));
    }
}

static void add_files_of_build(path_list *paths, const char *root, const char *id)
{
    AUTO_FREE char *pattern = format_string("%s/%s/*", root, id);
    CLEANUP(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_path(paths, "%s", found.gl_pathv[i]);
}

/* The places that pprof documents. */
void list_binary_paths(path_list *paths, const char *binary_path, const char *build_id)
{
    const char *given = getenv("PPROF_BINARY_PATH");
    AUTO_FREE char *usual = format_string("%s/pprof/binaries", getenv("HOME") ?: "");
    AUTO_PATHS path_list roots = {0};
    add_folders_of(&roots, given && *given ? given : usual);
    const char *name = path_base(binary_path);
    AUTO_FREE char *folder = folder_of(binary_path);
    vector_each (root, &roots) {
        if (is_build_id(build_id)) {
            add_path(paths, "%s/%s/%s", *root, build_id, name);
            add_files_of_build(paths, *root, build_id);
            add_path(paths, "%s/%s/%s", *root, binary_path, build_id);
            add_path(paths, "%s/%.2s/%s.debug", *root, build_id, build_id + 2);
        }
        if (*name) {
            add_path(paths, "%s/%s", *root, name);
            add_path(paths, "%s/%s", *root, binary_path);
            add_path(paths, "%s/%s.debug", *root, binary_path);
            add_path(paths, "%s/%s.debug/%s.debug", *root, folder, name);
            add_path(paths, "%s" SYSTEM_FOLDER "/%s.debug", *root, binary_path);
        }
    }
}
