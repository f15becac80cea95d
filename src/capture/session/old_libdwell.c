#include "capture/session/old_libdwell.h"

#include "capture/processes/libdwell_marks.h"

void old_libdwell_check(struct collector *collector, const struct elf_file *file, const char *path)
{
    /* Any libdwell that can find the preloaded library writes through that. */
    if (!collector->offers_session || (collector->preloads && !elf_file_is_static(file)) ||
        libdwell_held_by(file) != LIBDWELL_OTHER_VERSION)
        return;
    AUTO_FREE char *notice = format_string(
        "%s holds a libdwell of another release, so its spans, requests and counters are not "
        "recorded; relink it with this release's",
        path_base(path));
    collector_notice(collector, notice);
}
