#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/files_read.h"

enum {
    MAX_COPY_SIZE = 16 << 20,
    MAX_ALL_COPIES_SIZE = 64 << 20,
    /* libdw finds split debug files through the descriptor, so it is kept while there are enough.
     */
    KEPT_DESCRIPTORS_PERCENT = 60,
};

static _Atomic size_t all_copies_size;

void build_id_format(char *hexadecimal, const uint8_t *bytes, size_t size)
{
    *hexadecimal = '\0';
    for (size_t i = 0; i < LESSER(size, BUILD_ID_MAX_BYTES); i++)
        snprintf(hexadecimal + 2 * i, 3, "%02x", bytes[i]);
}

static void read_program_headers(struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_SEGMENTS) {
        const GElf_Phdr *header = &entry.segment;
        if (header->p_type == PT_LOAD)
            vector_push(&file->segments, {.start = header->p_vaddr,
                                          .end = header->p_vaddr + header->p_filesz,
                                          .memory_end = header->p_vaddr + header->p_memsz,
                                          .file_offset = header->p_offset,
                                          .executable = header->p_flags & PF_X,
                                          .writable = header->p_flags & PF_W});
        else if (header->p_type == PT_GNU_EH_FRAME)
            file->eh_frame_header = header->p_vaddr;
        else if (header->p_type == PT_INTERP)
            file->has_interpreter = true;
    }
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool is_worth_copying(const struct elf_file *file)
{
    char magic[SELFMAG];
    return file->status.st_size <= MAX_COPY_SIZE &&
           all_copies_size + (size_t)file->status.st_size <= MAX_ALL_COPIES_SIZE &&
           pread(file->descriptor, magic, SELFMAG, 0) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static struct error *init(struct elf_file *file, int descriptor, bool may_copy)
{
    *file = (struct elf_file){.descriptor = descriptor};
    if (descriptor < 0 || fstat(descriptor, &file->status) != 0)
        return error_from_errno("cannot open");
    if (!S_ISREG(file->status.st_mode))
        return error_new("not a regular file");
    files_read_add(&file->status);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    file->is_copy = may_copy && is_worth_copying(file);
    file->elf = elf_begin(descriptor, file->is_copy ? ELF_C_READ : ELF_C_READ_MMAP, NULL);
    if (!file->elf || !gelf_getehdr(file->elf, &file->header))
        return error_new("not an ELF file");
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    file->bytes = cursor_over(bytes, size);
    if (file->is_copy)
        all_copies_size += cursor_left(&file->bytes);
    else
        mapping_guard_add(cursor_text(file->bytes));
    read_program_headers(file);
    const void *build_id;
    ssize_t build_id_size = dwelf_elf_gnu_build_id(file->elf, &build_id);
    if (build_id_size > 0)
        build_id_format(file->build_id, build_id, (size_t)build_id_size);
    elf_file_spare_descriptor(file, KEPT_DESCRIPTORS_PERCENT);
    return NULL;
}

struct error *elf_file_init(struct elf_file *file, int descriptor)
{
    return init(file, descriptor, false);
}

struct error *elf_file_init_copy(struct elf_file *file, int descriptor)
{
    return init(file, descriptor, true);
}

void elf_file_spare_descriptor(struct elf_file *file, unsigned percent)
{
    /* A new descriptor has the lowest free number, so all below it are in use. */
    struct rlimit limit;
    if (file->descriptor < 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (rlim_t)file->descriptor * 100 / percent < limit.rlim_cur)
        return;
    AUTO_FREE char *link = format_string("/proc/self/fd/%d", file->descriptor);
    file->opened_path = realpath(link, NULL);
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(file->descriptor);
    file->descriptor = -1;
}

int elf_open_bytes(const void *bytes, size_t size)
{
    int descriptor = memfd_create("binary", MFD_CLOEXEC);
    if (descriptor < 0 || write_fully(descriptor, bytes, size))
        return descriptor;
    close(descriptor);
    return -1;
}

static bool is_same_inode(const struct stat *one, const struct stat *other)
{
    return one->st_ino == other->st_ino && one->st_dev == other->st_dev;
}

/* The file as it is now, or -1 if it is out of reach. */
static int open_again(const struct elf_file *file)
{
    if (file->descriptor >= 0)
        return fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    int descriptor = file->opened_path ? elf_open_path(file->opened_path) : -1;
    struct stat status;
    if (descriptor < 0 ||
        (fstat(descriptor, &status) == 0 && is_same_inode(&status, &file->status)))
        return descriptor;
    close(descriptor);
    return -1;
}

int elf_file_reopen(const struct elf_file *file)
{
    if (elf_file_was_overwritten(file)) {
        errno = ESTALE;
        return -1;
    }
    int descriptor = elf_file_has_changed(file) ? -1 : open_again(file);
    return descriptor >= 0 ? descriptor : elf_open_bytes(file->bytes.at, cursor_left(&file->bytes));
}

int elf_open_path(const char *path)
{
    /* The path may come from someone else's profile, and merely opening a device can do harm. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        errno = ENOEXEC;
        return -1;
    }
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

struct error *elf_file_open(struct elf_file *file, const char *path)
{
    return elf_file_init(file, elf_open_path(path));
}

void elf_file_deinit(struct elf_file *file)
{
    if (file->is_copy)
        all_copies_size -= cursor_left(&file->bytes);
    else if (file->elf)
        mapping_guard_remove((const char *)file->bytes.at);
    free(file->opened_path);
    elf_end(file->elf);
    if (file->descriptor >= 0)
        close(file->descriptor);
    vector_free(&file->segments);
    *file = (struct elf_file){.descriptor = -1};
}

struct cursor elf_file_at(const struct elf_file *file, uint64_t address)
{
    vector_each (segment, &file->segments) {
        if (address < segment->start || address >= segment->end)
            continue;
        struct cursor rest = cursor_from(file->bytes, segment->file_offset);
        return cursor_from(cursor_take(&rest, segment->end - segment->start),
                           address - segment->start);
    }
    return cursor_from(cursor_over(NULL, 0), 1);
}

/* The system's linkers put the relocations that name no symbol first, sorted by address. */
static uint64_t search_sorted_relocations(const struct elf_file *file, uint64_t address)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(file, ".rela.dyn", &header), NULL);
    int low = 0, high = (int)LESSER(header.sh_size / sizeof(GElf_Rela), INT_MAX);
    GElf_Rela relocation;
    while (low < high && gelf_getrela(data, low + (high - low) / 2, &relocation)) {
        bool names_symbol = GELF_R_SYM(relocation.r_info);
        if (!names_symbol && relocation.r_offset == address)
            return (uint64_t)relocation.r_addend;
        if (!names_symbol && relocation.r_offset < address)
            low += (high - low) / 2 + 1;
        else
            high = low + (high - low) / 2;
    }
    return 0;
}

uint64_t elf_file_pointer_at(const struct elf_file *file, uint64_t address)
{
    /* The loader ignores what is stored. For Go 1.19 on aarch64, GNU ld stores a wrong value. */
    struct cursor cursor = elf_file_at(file, address);
    uint64_t stored = search_sorted_relocations(file, address) ?: cursor_u64(&cursor);
    if (stored)
        return stored;
    elf_each (entry, file->elf, ELF_RELOCATIONS)
        if (entry.relocation.r_offset == address && GELF_R_SYM(entry.relocation.r_info) == 0)
            return (uint64_t)entry.relocation.r_addend;
    return 0;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    elf_each (entry, file->elf, ELF_SECTIONS, .only_section = name) {
        *header = entry.header;
        return entry.section;
    }
    *header = (GElf_Shdr){0};
    return NULL;
}

const struct elf_segment *elf_file_code_at_offset(const struct elf_file *file, uint64_t offset,
                                                  uint64_t length)
{
    vector_each (segment, &file->segments)
        if (segment->executable && segment->file_offset < offset + length &&
            offset < segment->file_offset + (segment->end - segment->start))
            return segment;
    return NULL;
}

bool elf_file_has_changed(const struct elf_file *file)
{
    struct stat now;
    bool is_in_reach = file->descriptor >= 0
                           ? fstat(file->descriptor, &now) == 0
                           : file->opened_path && stat(file->opened_path, &now) == 0 &&
                                 is_same_inode(&now, &file->status);
    return is_in_reach && (now.st_size != file->status.st_size ||
                           timespec_ns(now.st_mtim) != timespec_ns(file->status.st_mtim));
}

bool elf_file_differs_from_copy(const struct elf_file *file)
{
    if (!elf_file_has_changed(file))
        return false;
    AUTO_CLOSE int descriptor = open_again(file);
    size_t size = cursor_left(&file->bytes);
    AUTO_FREE void *now = must_malloc(size);
    return pread(descriptor, now, size, 0) != (ssize_t)size ||
           memcmp(now, file->bytes.at, size) != 0;
}

bool elf_file_was_overwritten(const struct elf_file *file)
{
    return !file->is_copy && elf_file_has_changed(file);
}

bool elf_file_is_static(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_DYNAMIC)
        if (entry.dynamic.d_tag == DT_NEEDED || entry.dynamic.d_tag == DT_SONAME)
            return false;
    return !file->has_interpreter && file->header.e_entry;
}

struct elf_segment elf_file_extent(const struct elf_file *file)
{
    struct elf_segment extent = {.start = UINT64_MAX};
    vector_each (segment, &file->segments) {
        extent.start = LESSER(extent.start, segment->start);
        extent.end = GREATER(extent.end, segment->memory_end);
    }
    return extent;
}
