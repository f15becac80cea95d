#include "base/mapped_files.h"

#include <errno.h>
#include <libdeflate.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    END_SIZE = 64, /* holds a chunk's header, with its recording's random id */
    CHECKSUM_STEP = 1 << 20
};

struct mapped_file {
    char *start;
    char *end;
    char *path;
    ino_t inode;
    _Atomic int64_t verified_change_ns; /* the file's ctime when its checksum was last right */
    uint32_t checksum;
    char head[END_SIZE];
    char tail[END_SIZE];
    atomic_bool has_changed;
};

struct mapped_files {
    char *start;
    size_t room;
    enum change_check check;
    VECTOR(struct mapped_file) all; /* by address */
};

/* No mapped byte is touched under the lock, so the handler for SIGBUS can take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(struct mapped_files *) in_use;
static VECTOR(struct text) guarded;
static struct sigaction earlier_action;

size_t mapped_size(size_t file_size)
{
    size_t page = (size_t)getpagesize();
    return (file_size + page - 1) / page * page;
}

static size_t size_of(const struct mapped_file *file)
{
    return (size_t)(file->end - file->start);
}

struct mapped_files *mapped_files_at(const char *address)
{
    struct mapped_files *found = NULL;
    pthread_mutex_lock(&lock);
    vector_each (files, &in_use)
        if ((uintptr_t)address - (uintptr_t)(*files)->start < (*files)->room)
            found = *files;
    pthread_mutex_unlock(&lock);
    return found;
}

/* The zeroes after a file count as its own. */
static struct mapped_file *file_at(const struct mapped_files *files, const char *address)
{
    size_t after = files ? vector_upper_bound(&files->all, start, address) : 0;
    return after ? &files->all.items[after - 1] : NULL;
}

static bool fill_guarded_page(const char *address)
{
    bool is_guarded = false;
    pthread_mutex_lock(&lock);
    vector_each (bytes, &guarded)
        is_guarded |= (uintptr_t)address - (uintptr_t)bytes->start < mapped_size(bytes->length);
    pthread_mutex_unlock(&lock);
    size_t page = (size_t)getpagesize();
    return is_guarded && mmap((void *)((uintptr_t)address / page * page), page, PROT_READ,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (info->si_code == BUS_ADRERR && fill_guarded_page(info->si_addr)) {
        errno = saved;
        return;
    }
    struct mapped_file *file =
        info->si_code == BUS_ADRERR ? file_at(mapped_files_at(info->si_addr), info->si_addr) : NULL;
    if (file)
        file->has_changed = true;
    if (!file || mmap(file->start, size_of(file), PROT_READ,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        sigaction(number, &earlier_action, NULL);
        raise(number);
    }
    errno = saved;
}

static void catch_bus_errors(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              &earlier_action);
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

void mapping_guard_add(struct text bytes)
{
    pthread_once(&once, catch_bus_errors);
    pthread_mutex_lock(&lock);
    vector_push(&guarded, bytes);
    pthread_mutex_unlock(&lock);
}

void mapping_guard_remove(const char *start)
{
    pthread_mutex_lock(&lock);
    for (size_t i = guarded.count; i-- > 0;)
        if (guarded.items[i].start == start)
            guarded.items[i] = guarded.items[--guarded.count];
    pthread_mutex_unlock(&lock);
}

struct error *mapped_files_create(size_t room, enum change_check check,
                                  struct mapped_files **result)
{
    pthread_once(&once, catch_bus_errors);
    char *start = mmap(NULL, room, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return error_from_errno("cannot read");
    struct mapped_files *files = *result = must_malloc(sizeof *files);
    *files = (struct mapped_files){.start = start, .room = room, .check = check};
    pthread_mutex_lock(&lock);
    vector_push(&in_use, files);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Lets each step's pages go again, so that a large file does not become resident. */
static uint32_t checksum_of(const struct mapped_file *file)
{
    uint32_t checksum = 0;
    for (size_t done = 0; done < size_of(file); done += CHECKSUM_STEP) {
        size_t step = LESSER(size_of(file) - done, CHECKSUM_STEP);
        checksum = libdeflate_crc32(checksum, file->start + done, step);
        /* From the start, as a fault on a large folio brings back pages before it. */
        madvise(file->start, done + step, MADV_DONTNEED);
    }
    return checksum;
}

static int64_t change_ns_of(const struct stat *status)
{
    return (int64_t)((uint64_t)status->st_ctim.tv_sec * SECOND + (uint64_t)status->st_ctim.tv_nsec);
}

struct error *mapped_files_add(struct mapped_files *files, const char *path, int descriptor,
                               size_t size)
{
    char *start = files->start + mapped_size(mapped_files_bytes(files).length);
    struct stat status;
    if (fstat(descriptor, &status) != 0 ||
        mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) == MAP_FAILED)
        return error_from_errno("cannot read");
    vector_push(&files->all, {.start = start,
                              .end = start + size,
                              .path = copy_string(path),
                              .inode = status.st_ino,
                              .verified_change_ns = change_ns_of(&status)});
    struct mapped_file *file = &vector_last(&files->all);
    /* The handler must find the file from the first touch on. */
    atomic_signal_fence(memory_order_seq_cst);
    size_t end_size = LESSER(size, END_SIZE);
    memcpy(file->head, file->start, end_size);
    memcpy(file->tail, file->end - end_size, end_size);
    if (files->check == CHECK_EVERY_BYTE)
        file->checksum = checksum_of(file);
    return NULL;
}

struct text mapped_files_bytes(const struct mapped_files *files)
{
    return text_between(files->start,
                        files->all.count ? vector_last(&files->all).end : files->start);
}

void mapped_files_destroy(struct mapped_files *files)
{
    if (!files)
        return;
    pthread_mutex_lock(&lock);
    vector_each (entry, &in_use)
        if (*entry == files)
            *entry = in_use.items[--in_use.count];
    pthread_mutex_unlock(&lock);
    munmap(files->start, files->room);
    vector_each (file, &files->all)
        free(file->path);
    vector_free(&files->all);
    free(files);
}

static void compare_ends(struct mapped_file *file)
{
    size_t end_size = LESSER(size_of(file), END_SIZE);
    if (memcmp(file->head, file->start, end_size) != 0 ||
        memcmp(file->tail, file->end - end_size, end_size) != 0)
        file->has_changed = true;
}

static void compare_checksum(struct mapped_file *file)
{
    struct stat status;
    bool is_at_path = stat(file->path, &status) == 0 && status.st_ino == file->inode;
    if (is_at_path && change_ns_of(&status) == file->verified_change_ns &&
        (size_t)status.st_size >= size_of(file))
        return;
    if (checksum_of(file) != file->checksum)
        file->has_changed = true;
    else if (is_at_path)
        file->verified_change_ns = change_ns_of(&status);
}

static struct error *verdict_on(const struct mapped_file *file)
{
    return file->has_changed ? error_new("%s was overwritten or cut while dwell had it open; run "
                                         "dwell again to read what it holds now",
                                         file->path)
                             : NULL;
}

struct error *mapped_files_check_ends(struct mapped_files *files, const char *address)
{
    struct mapped_file *file = file_at(files, address);
    if (!file)
        return NULL;
    compare_ends(file);
    return verdict_on(file);
}

struct error *mapped_files_verify(struct text bytes)
{
    const struct mapped_files *files = mapped_files_at(bytes.start);
    for (struct mapped_file *file = file_at(files, bytes.start);
         file && file <= &vector_last(&files->all) && file->start < text_end(bytes); file++) {
        compare_ends(file);
        if (!file->has_changed && files->check == CHECK_EVERY_BYTE)
            compare_checksum(file);
        TRY(verdict_on(file));
    }
    return NULL;
}

void mapped_files_set_aside(struct text bytes)
{
    if (mapped_files_at(bytes.start))
        memory_discard((void *)bytes.start, bytes.length);
}
