#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files_read.h"

void close_pointee(const int *descriptor)
{
    int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = saved;
}

bool read_to_end(int descriptor, size_t limit, struct buffer *contents)
{
    for (;;) {
        vector_reserve(contents, 4096);
        size_t room = LESSER(contents->capacity - contents->count, 1 << 20);
        ssize_t got = read(descriptor, contents->items + contents->count, room);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return false;
        contents->count += (size_t)GREATER(got, 0);
        if (contents->count > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool read_file(const char *path, size_t limit, struct buffer *contents)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return false;
    /* Those of /proc have no size, and a recorder reads ever new ones. */
    if (status.st_size)
        files_read_add(&status);
    return read_to_end(descriptor, limit, contents);
}

bool write_fully(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        /* A program that shares the stream may have made it non-blocking. */
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)GREATER(written, 0);
    }
    return true;
}

void discard_after(int descriptor, off_t size)
{
    int saved = errno;
    if (ftruncate(descriptor, size) == 0)
        lseek(descriptor, size, SEEK_SET);
    errno = saved;
}

char *resolve_path(const char *path)
{
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    const char *base = path_base(path);
    AUTO_FREE char *folder = format_string("%.*s.", (int)(base - path), path);
    AUTO_FREE char *resolved_folder = realpath(folder, NULL);
    return resolved_folder ? format_string("%s/%s", resolved_folder, base) : copy_string(path);
}

struct error *input_init(struct input *input, const char *path, enum change_check check)
{
    *input = (struct input){0};
    bool is_stdin = strcmp(path, "-") == 0;
    AUTO_CLOSE int descriptor = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return error_from_errno("cannot open");
    files_read_add(&status);
    if (S_ISREG(status.st_mode) && status.st_size > 0 && !is_stdin) {
        size_t size = (size_t)status.st_size;
        TRY(mapped_files_create(mapped_size(size), check, &input->mapped));
        TRY(mapped_files_add(input->mapped, path, descriptor, size));
        input->bytes = mapped_files_bytes(input->mapped);
        return NULL;
    }
    if (!read_to_end(descriptor, MAX_STREAM_SIZE, &input->copy))
        return errno == EFBIG ? error_new("larger than the limit of %d MiB", MAX_STREAM_SIZE >> 20)
                              : error_from_errno("cannot read");
    input->bytes = buffer_text(&input->copy);
    return NULL;
}

struct error *input_copy(struct input *input)
{
    if (!input->mapped)
        return NULL;
    buffer_add_text(&input->copy, input->bytes);
    struct error *error = mapped_files_verify(input->bytes);
    mapped_files_destroy(TAKE(input->mapped));
    input->bytes = buffer_text(&input->copy);
    return error;
}

void input_forget(const struct input *input, size_t length)
{
    if (input->mapped)
        madvise((void *)input->bytes.start, length, MADV_DONTNEED);
}

void input_deinit(struct input *input)
{
    mapped_files_destroy(input->mapped);
    buffer_deinit(&input->copy);
    *input = (struct input){0};
}

struct error *check_replaceable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    if (S_ISBLK(status.st_mode))
        return error_new("will not write to %s: it is a block device", path);
    return files_read_has(&status)
               ? error_new("will not replace %s: this command reads it; choose another name", path)
               : NULL;
}

struct error *check_standard_output(void)
{
    struct stat status;
    return fstat(STDOUT_FILENO, &status) == 0 && files_read_has(&status)
               ? error_new(
                     "will not write to standard output: it is a file that this command reads")
               : NULL;
}

struct error *staged_file_init(struct staged_file *file, const char *path)
{
    *file = (struct staged_file){.descriptor = -1, .path = resolve_path(path)};
    TRY(check_replaceable(path));
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    } else {
        AUTO_FREE char *temporary =
            format_string("%.*s.dwell-%d-%" PRIx64, (int)(path_base(file->path) - file->path),
                          file->path, getpid(), (uint64_t)monotonic_ns());
        file->descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
        if (file->descriptor >= 0)
            file->temporary_path = TAKE(temporary);
    }
    return file->descriptor < 0 ? error_from_errno("cannot write %s", path) : NULL;
}

struct error *staged_file_publish(struct staged_file *file)
{
    if (file->temporary_path && rename(file->temporary_path, file->path) != 0)
        return error_from_errno("cannot write %s", file->path);
    free(TAKE(file->temporary_path));
    return NULL;
}

void staged_file_deinit(struct staged_file *file)
{
    if (!file->path)
        return;
    int saved = errno;
    if (file->temporary_path)
        unlink(file->temporary_path);
    errno = saved;
    close_pointee(&file->descriptor);
    free(TAKE(file->temporary_path));
    free(TAKE(file->path));
}

bool output_is_standard(const char *path)
{
    return !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

struct error *output_init(struct output *output, const char *path)
{
    *output = (struct output){0};
    return output_is_standard(path) ? check_standard_output()
                                    : staged_file_init(&output->file, path);
}

static void output_write(struct output *output, struct text bytes)
{
    const char *path = output->file.path;
    int stream = output->is_standard_error ? STDERR_FILENO : STDOUT_FILENO;
    if (!output->error &&
        !write_fully(path ? output->file.descriptor : stream, bytes.start, bytes.length))
        output->error = error_from_errno("cannot write %s", path ? path : "to standard output");
    output->pending.count = 0;
}

void output_flush(struct output *output)
{
    output_write(output, buffer_text(&output->pending));
}

bool output_flow(struct output *output)
{
    if (output->pending.count >= 1 << 16)
        output_flush(output);
    return !output->error;
}

struct error *output_finish(struct output *output)
{
    output_flush(output);
    return output->error ? TAKE(output->error) : staged_file_publish(&output->file);
}

void output_deinit(struct output *output)
{
    buffer_deinit(&output->pending);
    staged_file_deinit(&output->file);
    error_free(output->error);
}

struct error *write_output(const char *path, struct text bytes)
{
    CLEANUP(output_deinit) struct output output;
    TRY(output_init(&output, path));
    output_write(&output, bytes);
    return output_finish(&output);
}

struct error *write_numbered_file(const char *prefix, const char *suffix, struct text bytes,
                                  char **path)
{
    for (unsigned number = 1;; number++) {
        AUTO_FREE char *candidate = format_string("%s%03u%s", prefix, number, suffix);
        AUTO_CLOSE int descriptor =
            open(candidate, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
        if (descriptor < 0 && errno == EEXIST)
            continue;
        if (descriptor >= 0 && write_fully(descriptor, bytes.start, bytes.length)) {
            *path = TAKE(candidate);
            return NULL;
        }
        struct error *error = error_from_errno("cannot write %s", candidate);
        if (descriptor >= 0)
            unlink(candidate);
        return error;
    }
}
