#include "capture/old_libdwell.h"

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
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_TLS)
            return true;
    return false;
}

/* By its strings, as it may be stripped. The first two tests spare most files a long search. */
static bool holds_other_libdwell(const struct elf_file *file)
{
    return has_thread_locals(file) &&
           (elf_file_is_static(file) || section_holds(file, ".dynstr", TEXT("secure_getenv"))) &&
           section_holds(file, ".rodata", TEXT("dwell_event_hooks_v")) &&
           !section_holds(file, ".rodata", TEXT(SESSION_SETTING));
}

void old_libdwell_check(struct collector *collector, const struct elf_file *file, const char *path)
{
    /* Any libdwell that can find the preloaded library writes through that. */
    if (!collector->offers_session || (collector->preloads && !elf_file_is_static(file)) ||
        !holds_other_libdwell(file))
        return;
    AUTO_FREE char *notice = format_string(
        "%s holds a libdwell of another release, so its spans, requests and counters are not "
        "recorded; relink it with this release's",
        path_base(path));
    collector_notice(collector, notice);
}
