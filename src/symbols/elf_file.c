#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files_read.h"

void build_id_format(char *hexadecimal, const uint8_t *bytes, size_t size)
{
    *hexadecimal = '\0';
    for (size_t i = 0; i < LESSER(size, BUILD_ID_MAX_BYTES); i++)
        snprintf(hexadecimal + 2 * i, 3, "%02x", bytes[i]);
}

static void read_program_headers(struct elf_file *file)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
        if (header.p_type == PT_LOAD)
            vector_push(&file->segments, {header.p_vaddr, header.p_vaddr + header.p_filesz,
                                          header.p_vaddr + header.p_memsz, header.p_offset,
                                          header.p_flags & PF_X, header.p_flags & PF_W});
        else if (header.p_type == PT_GNU_EH_FRAME)
            file->eh_frame_header = header.p_vaddr;
        else if (header.p_type == PT_INTERP)
            file->has_interpreter = true;
    }
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

struct error *elf_file_init(struct elf_file *file, int descriptor)
{
    *file = (struct elf_file){.descriptor = descriptor};
    if (descriptor < 0 || fstat(descriptor, &file->status) != 0)
        return error_from_errno("cannot open");
    if (!S_ISREG(file->status.st_mode))
        return error_new("not a regular file");
    files_read_add(&file->status);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    file->elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (!file->elf || !gelf_getehdr(file->elf, &file->header))
        return error_new("not an ELF file");
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    file->bytes = cursor_over(bytes, size);
    read_program_headers(file);
    const void *build_id;
    ssize_t build_id_size = dwelf_elf_gnu_build_id(file->elf, &build_id);
    if (build_id_size > 0)
        build_id_format(file->build_id, build_id, (size_t)build_id_size);
    return NULL;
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

uint64_t elf_file_pointer_at(const struct elf_file *file, uint64_t address)
{
    struct cursor cursor = elf_file_at(file, address);
    uint64_t stored = cursor_u64(&cursor);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; !stored && (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
            if (relocation.r_offset == address && GELF_R_SYM(relocation.r_info) == 0)
                return (uint64_t)relocation.r_addend;
    }
    return stored;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (found && header->sh_type != SHT_NOBITS && strcmp(found, name) == 0)
            return section;
    }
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

bool elf_file_was_overwritten(const struct elf_file *file)
{
    struct stat now;
    return fstat(file->descriptor, &now) != 0 || now.st_size != file->status.st_size ||
           timespec_ns(now.st_mtim) != timespec_ns(file->status.st_mtim);
}

bool elf_file_is_static(const struct elf_file *file)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(file, ".dynamic", &header), NULL);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_NEEDED || entry.d_tag == DT_SONAME)
            return false;
    return !file->has_interpreter && file->header.e_entry;
}

struct elf_segment elf_file_extent(const struct elf_file *file)
{
    struct elf_segment extent = {UINT64_MAX};
    vector_each (segment, &file->segments) {
        extent.start = LESSER(extent.start, segment->start);
        extent.end = GREATER(extent.end, segment->memory_end);
    }
    return extent;
}
