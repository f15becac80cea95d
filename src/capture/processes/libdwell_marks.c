#include "capture/processes/libdwell_marks.h"

#include "wire/doorway.h"
#include "wire/session.h"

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
    if (!section_holds(file, ".rodata", TEXT(SESSION_SETTING)))
        return LIBDWELL_OTHER_VERSION;
    return section_holds(file, ".rodata", TEXT(FILTER_COUNT_MARK)) ? LIBDWELL_CURRENT
                                                                   : LIBDWELL_UNANNOUNCED;
}

bool libdwell_is_named_by(const struct elf_file *file)
{
    return section_holds(file, ".dynstr", TEXT("libdwell.so"));
}
