#include "recording/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files_read.h"
#include "recording/format.h"
#include "recording/reader.h"

/* A file system that has no locks can still be recorded to. */
static bool try_lock(int descriptor, int kind)
{
    return flock(descriptor, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool recorder_lock(int descriptor)
{
    return try_lock(descriptor, LOCK_EX);
}

enum file_use file_use_of(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return FILE_IS_ABSENT;
    if (!S_ISREG(status.st_mode))
        return FILE_IS_OTHER;
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char magic[RECORDING_MAGIC_SIZE];
    ssize_t size = descriptor < 0 ? -1 : read(descriptor, magic, sizeof magic);
    if (size < 0)
        return FILE_IS_UNREADABLE;
    if (size && !recording_starts((struct text){magic, (size_t)size}))
        return FILE_IS_OTHER;
    if (!try_lock(descriptor, LOCK_SH))
        return FILE_IS_BEING_RECORDED;
    return size ? FILE_IS_RECORDING : FILE_IS_EMPTY;
}

struct error *check_report_path(const char *path)
{
    if (output_is_standard(path))
        return check_standard_output();
    TRY(check_replaceable(path));
    AUTO_FREE char *resolved = resolve_path(path);
    enum file_use use = file_use_of(resolved);
    return use == FILE_IS_RECORDING || use == FILE_IS_BEING_RECORDED
               ? error_new("will not replace %s: it is a recording%s; choose another name", path,
                           use == FILE_IS_RECORDING ? "" : " that is being written")
               : NULL;
}

static struct error *name_is_taken(const struct recording_destination *destination)
{
    return error_new("another dwell is recording to %s; choose another name with -o",
                     destination->name);
}

static struct error *check_use(const struct recording_destination *destination, enum file_use use)
{
    if (use == FILE_IS_BEING_RECORDED)
        return name_is_taken(destination);
    if (use == FILE_IS_UNREADABLE)
        return error_from_errno("will not replace %s, as it cannot be read", destination->name);
    if (use == FILE_IS_OTHER)
        return error_new("will not replace %s: it is not a dwell recording; choose another name "
                         "with -o",
                         destination->name);
    return NULL;
}

/* Named by a checksum, as the file's own name may leave no room for more. To free. */
static char *hidden_path(const char *path, const char *role)
{
    const char *base = path_base(path);
    return format_string("%.*s.dwell-%08x.%s", (int)(base - path), path,
                         libdeflate_crc32(0, base, strlen(base)), role);
}

static bool is_at(int descriptor, const char *path)
{
    struct stat opened;
    struct stat named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 &&
           is_same_file(&opened, &named);
}

/* Only the holder of a file's lock may take it from the hidden name, so two cannot both win. */
static struct error *create_hidden_file(struct recording_destination *destination)
{
    struct staged_file *file = &destination->file;
    AUTO_FREE char *path = hidden_path(file->path, "new");
    AUTO_CLOSE int abandoned = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (abandoned >= 0 && recorder_lock(abandoned) && is_at(abandoned, path))
        unlink(path);
    file->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
    if (file->descriptor < 0 && errno != EEXIST)
        return error_from_errno("cannot write %s", destination->name);
    if (file->descriptor < 0 || !recorder_lock(file->descriptor) || !is_at(file->descriptor, path))
        return name_is_taken(destination);
    file->temporary_path = TAKE(path);
    return NULL;
}

struct error *recording_destination_init(struct recording_destination *destination,
                                         const char *path)
{
    *destination = (struct recording_destination){.name = copy_string(path)};
    struct staged_file *file = &destination->file;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        TRY(staged_file_init(file, path));
        /* Two recorders would mix their bytes in a pipe, but can share /dev/null. */
        return !S_ISFIFO(status.st_mode) || recorder_lock(file->descriptor)
                   ? NULL
                   : name_is_taken(destination);
    }
    *file = (struct staged_file){.descriptor = -1, .path = resolve_path(path)};
    TRY(create_hidden_file(destination));
    return check_use(destination, file_use_of(file->path)) ?: check_replaceable(path);
}

/* The first of PATH.SUFFIX, PATH.SUFFIX2 and so on that can be had. To free. */
static char *spare_path(const char *path, const char *suffix, bool may_hold_recording)
{
    for (unsigned number = 1;; number++) {
        AUTO_FREE char *candidate = number == 1 ? format_string("%s.%s", path, suffix)
                                                : format_string("%s.%s%u", path, suffix, number);
        struct stat status;
        if (lstat(candidate, &status) != 0 || (may_hold_recording && !files_read_has(&status) &&
                                               file_use_of(candidate) == FILE_IS_RECORDING))
            return TAKE(candidate);
    }
}

static struct error *move_earlier_aside(struct recording_destination *destination)
{
    const char *path = destination->file.path;
    AUTO_FREE char *earlier = spare_path(path, "old", true);
    AUTO_FREE char *oldest = hidden_path(path, "oldest");
    bool has_oldest = rename(earlier, oldest) == 0;
    if ((!has_oldest && errno != ENOENT) || rename(path, earlier) != 0) {
        struct error *error = error_from_errno("cannot keep %s as %s", destination->name, earlier);
        if (has_oldest)
            rename(oldest, earlier);
        return error;
    }
    destination->earlier_path = TAKE(earlier);
    destination->oldest_path = has_oldest ? TAKE(oldest) : NULL;
    return NULL;
}

/* FILE must be free. */
static bool put_earlier_back(const struct recording_destination *destination)
{
    if (rename(destination->earlier_path, destination->file.path) != 0)
        return false;
    if (destination->oldest_path)
        rename(destination->oldest_path, destination->earlier_path);
    return true;
}

struct error *recording_destination_publish(struct recording_destination *destination)
{
    if (!destination->file.temporary_path)
        return NULL;
    /* The program is running by now, and may have made a file of that name. */
    enum file_use use = file_use_of(destination->file.path);
    TRY(check_use(destination, use));
    if (use == FILE_IS_RECORDING)
        TRY(move_earlier_aside(destination));
    struct error *error = staged_file_publish(&destination->file);
    if (error && destination->earlier_path)
        put_earlier_back(destination);
    return error;
}

static struct error *undo(const struct recording_destination *destination, struct error *failure)
{
    const struct staged_file *file = &destination->file;
    AUTO_FREE char *partial = spare_path(file->path, "partial", false);
    /* In the course of a long recording, anything may have been moved to those names. */
    if (!is_at(file->descriptor, file->path) ||
        file_use_of(destination->earlier_path) != FILE_IS_RECORDING ||
        rename(file->path, partial) != 0 || !put_earlier_back(destination))
        return error_append(failure, "; look for the earlier file in %s",
                            destination->earlier_path);
    return error_append(
        failure, "; the earlier file is back in place, and what was recorded is in %s", partial);
}

struct error *recording_destination_finish(struct recording_destination *destination,
                                           struct error *failure)
{
    if (destination->earlier_path && failure) {
        failure = undo(destination, failure);
    } else if (destination->earlier_path) {
        /* It may also be one that a killed recorder left. */
        AUTO_FREE char *oldest = hidden_path(destination->file.path, "oldest");
        unlink(oldest);
    }
    flock(destination->file.descriptor, LOCK_UN);
    return failure;
}

void recording_destination_deinit(struct recording_destination *destination)
{
    staged_file_deinit(&destination->file);
    free(destination->name);
    free(destination->earlier_path);
    free(destination->oldest_path);
}
