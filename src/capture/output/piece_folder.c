#include "capture/output/piece_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files_read.h"
#include "recording/destination.h"
#include "recording/pieces.h"

#define DIGITS "[0-9][0-9][0-9]"
#define NAME_PATTERN DIGITS DIGITS "[0-9][0-9]T" DIGITS DIGITS "." DIGITS "Z" RECORDING_SUFFIX

enum {
    FOLDER_MODE = 0700
};

struct error *piece_folder_prepare(const struct piece_folder *folder)
{
    struct stat status;
    if (mkdir(folder->path, FOLDER_MODE) != 0 && errno != EEXIST)
        return error_from_errno("cannot make the folder %s", folder->path);
    if (stat(folder->path, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_new("%s is a file, and with --period or --last, -o names a folder",
                         folder->path);
    return access(folder->path, W_OK | X_OK) == 0
               ? NULL
               : error_from_errno("cannot write in %s", folder->path);
}

bool piece_folder_lock(const struct piece_folder *folder, int *lock)
{
    struct stat locked;
    struct stat named;
    if (*lock >= 0 && fstat(*lock, &locked) == 0 && stat(folder->path, &named) == 0 &&
        is_same_file(&locked, &named))
        return true;
    close_pointee(lock);
    mkdir(folder->path, FOLDER_MODE);
    *lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock >= 0 && !recorder_lock(*lock)) {
        close_pointee(lock);
        *lock = -1;
    }
    return *lock >= 0;
}

char *piece_folder_name(const struct piece_folder *folder, int64_t wall_ns)
{
    for (;; wall_ns += MILLISECOND) {
        struct tm parts;
        char second[sizeof "20260102T030405"] = "";
        strftime(second, sizeof second, "%Y%m%dT%H%M%S",
                 gmtime_r(&(time_t){wall_ns / SECOND}, &parts));
        AUTO_FREE char *path = format_string("%s/%s.%03dZ" RECORDING_SUFFIX, folder->path, second,
                                             (int)(wall_ns % SECOND / MILLISECOND));
        if (access(path, F_OK) != 0)
            return TAKE(path);
    }
}

static int is_ours(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, 0) == 0;
}

void piece_folder_make_room(const struct piece_folder *folder, uint64_t files, uint64_t size)
{
    AUTO_FREE struct dirent **entries = NULL;
    for (int left = scandir(folder->path, &entries, is_ours, alphasort); left > 0; left--) {
        AUTO_FREE char *path = format_string("%s/%s", folder->path, entries[left - 1]->d_name);
        struct stat status;
        free(entries[left - 1]);
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        size += (uint64_t)status.st_size;
        if (++files <= folder->most_files && size <= folder->most_bytes)
            continue;
        enum file_use use = file_use_of(path);
        if (use == FILE_IS_RECORDING || use == FILE_IS_EMPTY)
            unlink(path);
    }
}
