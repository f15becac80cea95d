#include "base/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

enum {
    MAX_CACHE_SIZE = 256 << 20,
    MAX_ENTRY_SIZE = MAX_CACHE_SIZE / 4,
    /* An entry is followed by its checksum, which is a hash of the hashes of such blocks. */
    BLOCK_SIZE = 64 << 10,
};

/* Under sudo, HOME may still be another user's, who must not get root's files or give root any. */
static int open_own_folder(int parent, const char *name, bool creates)
{
    if (creates)
        mkdirat(parent, name, S_IRWXU);
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || (fstat(folder, &status) == 0 && status.st_uid == geteuid()))
        return folder;
    close(folder);
    return -1;
}

static int open_cache(bool creates)
{
    const char *given = getenv("XDG_CACHE_HOME") ?: "";
    AUTO_CLOSE int home = open_own_folder(AT_FDCWD, getenv("HOME") ?: "", false);
    AUTO_CLOSE int caches = *given == '/' ? open_own_folder(AT_FDCWD, given, false)
                                          : open_own_folder(home, ".cache", creates);
    AUTO_CLOSE int ours = open_own_folder(caches, "dwell", creates);
    return open_own_folder(ours, "symbols", creates);
}

static char *name_of(struct text key)
{
    return format_string("%016" PRIx64 "-%zx", hash_bytes(key.start, key.length), key.length);
}

/* It is read and not mapped, so that the parts which are never used take no memory. */
static bool is_intact(int file, size_t size)
{
    AUTO_FREE char *block = must_malloc(BLOCK_SIZE);
    uint64_t checksum = size, stored;
    for (size_t offset = 0, length; (length = LESSER(size - offset, BLOCK_SIZE));
         offset += length) {
        if (read(file, block, length) != (ssize_t)length)
            return false;
        checksum = hash_pair(checksum, hash_bytes(block, length));
    }
    return read(file, &stored, sizeof stored) == sizeof stored && stored == checksum;
}

static uint64_t checksum_of(struct text entry)
{
    uint64_t checksum = entry.length;
    for (size_t offset = 0; offset < entry.length; offset += BLOCK_SIZE)
        checksum = hash_pair(
            checksum, hash_bytes(entry.start + offset, LESSER(entry.length - offset, BLOCK_SIZE)));
    return checksum;
}

struct text cache_map(struct text key)
{
    AUTO_CLOSE int folder = open_cache(false);
    AUTO_FREE char *name = name_of(key);
    AUTO_CLOSE int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_uid != geteuid())
        return (struct text){0};
    size_t size = (size_t)status.st_size - sizeof(uint64_t);
    void *bytes = size <= MAX_ENTRY_SIZE && is_intact(file, size)
                      ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return (struct text){0};
    futimens(file, NULL);
    mapping_guard_add((struct text){bytes, size});
    return (struct text){bytes, size};
}

void cache_unmap(struct text entry)
{
    if (!entry.start)
        return;
    mapping_guard_remove(entry.start);
    munmap((void *)entry.start, entry.length);
}

struct stored_file {
    int64_t used_ns;
    off_t size;
    char name[NAME_MAX + 1];
};

static int last_used_first(const void *left, const void *right)
{
    return COMPARE(((const struct stored_file *)right)->used_ns,
                   ((const struct stored_file *)left)->used_ns);
}

static void make_room(int folder, size_t wanted)
{
    AUTO_VECTOR VECTOR(struct stored_file) files = {0};
    struct dirent **entries = NULL;
    for (int i = scandirat(folder, ".", &entries, NULL, NULL); i-- > 0; free(entries[i])) {
        struct stat status;
        if (fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        vector_push(&files, {.used_ns = timespec_ns(status.st_mtim), .size = status.st_size});
        snprintf(vector_last(&files).name, NAME_MAX + 1, "%s", entries[i]->d_name);
    }
    free(entries);
    vector_sort(&files, last_used_first);
    vector_each (file, &files)
        if ((wanted += (size_t)file->size) > MAX_CACHE_SIZE)
            unlinkat(folder, file->name, 0);
}

void cache_store(struct text key, struct text entry)
{
    /* Past `ulimit -f`, a write would raise a signal. */
    struct rlimit limit;
    uint64_t checksum;
    if (entry.length > MAX_ENTRY_SIZE || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        limit.rlim_cur < entry.length + sizeof checksum)
        return;
    AUTO_CLOSE int folder = open_cache(true);
    if (folder < 0)
        return;
    make_room(folder, entry.length + sizeof checksum);
    checksum = checksum_of(entry);
    AUTO_FREE char *name = name_of(key);
    AUTO_FREE char *draft = format_string("%s.%d", name, gettid());
    AUTO_CLOSE int file =
        openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
    if (!write_fully(file, entry.start, entry.length) ||
        !write_fully(file, &checksum, sizeof checksum) ||
        renameat(folder, draft, folder, name) != 0)
        unlinkat(folder, draft, 0);
}
