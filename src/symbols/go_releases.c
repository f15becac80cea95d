#include "symbols/go_releases.h"

#include "base/scan.h"
#include "symbols/go_table.h"
#include "wire/processors.h"

static const struct go_release releases[] = {
#include PROCESSOR_FILE(go_releases, inc)
};

struct error *go_release_of(const struct elf_file *file, const struct go_release **release)
{
    struct text version = go_release(file);
    struct text rest = version;
    int64_t minor = 0;
    if (!version.length)
        return error_new("it does not say which Go built it, as none before 1.18 does");
    if (scan_literal(&rest, "go1.") && scan_integer(&rest, &minor))
        for (*release = releases; *release < releases + COUNT_OF(releases); ++*release)
            if ((*release)->minor == minor)
                return NULL;
    return error_new("it was built by %.*s, and dwell knows the runtimes of Go 1.%d to 1.%d",
                     TEXT_ARGS(text_head(version, 40)), releases->minor,
                     releases[COUNT_OF(releases) - 1].minor);
}
