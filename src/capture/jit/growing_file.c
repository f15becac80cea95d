#include "capture/jit/growing_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/processes/proc_files.h"

enum {
    MOST_STREAMS = 1024,
    LARGEST_STREAM_BUFFER = 4 << 20,
};

int open_file_of_process(pid_t pid, int folder, const char *path, bool *is_foreign)
{
    int descriptor =
        openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    struct proc_status process;
    int64_t user;
    if (descriptor < 0)
        return -1;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
        proc_read_status(pid, &process) && proc_read_status_number(pid, "Uid", &user)) {
        int64_t age_ns = clock_ns(CLOCK_REALTIME) - timespec_ns(status.st_mtim);
        /* A file's times are those of the kernel's last tick. */
        bool is_stale = age_ns > clock_ns(CLOCK_BOOTTIME) - process.start_ns + LONGEST_TICK_NS;
        *is_foreign = !is_stale && status.st_uid != user;
        if (!is_stale && !*is_foreign)
            return descriptor;
    }
    close(descriptor);
    return -1;
}

/* 0 if the process has no glibc. */
static uint64_t find_list_of_streams(const struct address_space *space)
{
    vector_each (region, &space->regions) {
        if (!region->module || !HAS_PREFIX(path_base(region->module->path), "libc.so", "libc-2"))
            continue;
        elf_each (entry, region->module->file.elf, ELF_SYMBOLS, .only_section = ".dynsym")
            if (strcmp(elf_symbol_name(&entry), "_IO_list_all") == 0)
                return region->bias + entry.symbol.st_value;
    }
    return 0;
}

// NOLINTBEGIN(misc-non-copyable-objects, cert-fio38-c): it is another process's, and only read
void growing_file_find_stream(struct growing_file *file, const struct address_space *space)
{
    struct stat own;
    struct _IO_FILE stream = {0};
    struct proc_descriptor other;
    proc_read_memory(file->pid, find_list_of_streams(space), &stream._chain, sizeof(uint64_t));
    for (int i = 0; stream._chain && i < MOST_STREAMS && fstat(file->descriptor, &own) == 0; i++) {
        uint64_t address = (uintptr_t)stream._chain;
        if (proc_read_memory(file->pid, address, &stream, sizeof stream) != sizeof stream)
            return;
        if (proc_read_descriptor(file->pid, stream._fileno, &other) &&
            other.status.st_ino == own.st_ino && other.status.st_dev == own.st_dev)
            file->stream = address;
    }
}

static bool read_stream(const struct growing_file *file, struct _IO_FILE *stream)
{
    uint32_t lock = 1;
    return proc_read_memory(file->pid, file->stream, stream, sizeof *stream) == sizeof *stream &&
           proc_read_memory(file->pid, (uintptr_t)stream->_lock, &lock, sizeof lock) && !lock;
}

/*
 * The buffer holds what follows the file's `size` bytes, except while it is flushed. Then the
 * stream is locked, and either it or the size changes.
 */
static void read_held_back(struct growing_file *file, uint64_t size)
{
    struct _IO_FILE before, after;
    struct stat status;
    if (!file->stream || !read_stream(file, &before))
        return;
    uint64_t held = (uintptr_t)before._IO_write_ptr - (uintptr_t)before._IO_write_base;
    if (held > LARGEST_STREAM_BUFFER || size + held <= file->offset || file->offset < size)
        return;
    size_t fresh = size + held - file->offset;
    vector_reserve(&file->unused, fresh);
    if (proc_read_memory(file->pid, (uintptr_t)before._IO_write_ptr - fresh,
                         file->unused.items + file->unused.count, fresh) != fresh ||
        !read_stream(file, &after) || after._IO_write_ptr != before._IO_write_ptr ||
        fstat(file->descriptor, &status) != 0 || (uint64_t)status.st_size != size)
        return;
    file->unused.count += fresh;
    file->offset += fresh;
    file->modified_ns = monotonic_ns();
}
// NOLINTEND(misc-non-copyable-objects, cert-fio38-c)

bool growing_file_read(struct growing_file *file, size_t most)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return true;
    uint64_t size = (uint64_t)status.st_size;
    /* It has been begun again. */
    if (size + (file->stream ? LARGEST_STREAM_BUFFER : 0) < file->offset)
        file->offset = file->unused.count = 0;
    size_t wanted = size > file->offset ? LESSER(size - file->offset, most) : 0;
    vector_reserve(&file->unused, wanted);
    ssize_t count = wanted ? pread(file->descriptor, file->unused.items + file->unused.count,
                                   wanted, (off_t)file->offset)
                           : 0;
    file->unused.count += (size_t)GREATER(count, 0);
    file->offset += (size_t)GREATER(count, 0);
    int64_t age_ns = clock_ns(CLOCK_REALTIME) - timespec_ns(status.st_mtim);
    file->modified_ns = monotonic_ns() - GREATER(age_ns - LONGEST_TICK_NS, 0);
    if (count > 0 && file->offset < size)
        return false;
    read_held_back(file, size);
    return true;
}

void growing_file_use(struct growing_file *file, size_t size)
{
    file->unused.count -= size;
    if (size)
        memmove(file->unused.items, file->unused.items + size, file->unused.count);
}

void growing_file_deinit(struct growing_file *file)
{
    close_pointee(&file->descriptor);
    buffer_deinit(&file->unused);
}
