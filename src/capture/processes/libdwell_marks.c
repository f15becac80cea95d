#include "capture/processes/libdwell_marks.h"

#include "wire/door.h"

static bool section_holds(const struct elf_file *file, const char *section, struct text wanted)
{
    GElf_Shdr header;
    if (!elf_file_section(file, section, &header))
        return false;
    struct cursor bytes = elf_file_at(file, header.sh_addr);
    return !bytes.failed && memmem(bytes.at, LESSER(cursor_left(&bytes), header.sh_size),
                                   wanted.start, wanted.length);
}

static bool has_thread_locals(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_SEGMENTS)
        if (entry.segment.p_type == PT_TLS)
            return true;
    return false;
}

enum libdwell_kind libdwell_held_by(const struct elf_file *file)
{
    /* The first two tests spare most files a long search, and rule out dwell itself. */
    if (!has_thread_locals(file) ||
        !(elf_file_is_static(file) || section_holds(file, ".dynstr", TEXT("secure_getenv"))) ||
        !section_holds(file, ".rodata", TEXT("dwell_event_hooks_v")))
        return LIBDWELL_NONE;
    return section_holds(file, ".rodata", TEXT(SESSION_SETTING)) ? LIBDWELL_CURRENT
                                                                 : LIBDWELL_OTHER_VERSION;
}

bool libdwell_is_named_by(const struct elf_file *file)
{
    return section_holds(file, ".dynstr", TEXT("libdwell.so"));
}

uint64_t libdwell_find_door(const struct elf_file *file)
{
    GElf_Shdr header;
    if (!has_thread_locals(file) || !elf_file_section(file, ".data", &header))
        return 0;
    struct cursor bytes = elf_file_at(file, header.sh_addr);
    const uint8_t *magic = bytes.failed
                               ? NULL
                               : memmem(bytes.at, LESSER(cursor_left(&bytes), header.sh_size),
                                        DOOR_MAGIC, sizeof DOOR_MAGIC);
    return magic ? header.sh_addr + (uint64_t)(magic - bytes.at) : 0;
}
