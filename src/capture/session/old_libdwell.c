#include "capture/session/old_libdwell.h"

#include "capture/collect/file_check.h"
#include "capture/processes/libdwell_marks.h"

/* Any libdwell that can find the preloaded library writes through that. */
static bool version_matters(const struct collector *collector, const struct elf_file *file)
{
    return collector->offers_session && (!collector->preloads || elf_file_is_static(file));
}

static void warn(struct collector *collector, const char *path)
{
    AUTO_FREE char *notice = format_string(
        "%s holds a libdwell of another release, so its spans, requests and counters are not "
        "recorded; relink it with this release's",
        path_base(path));
    collector_notice(collector, notice);
}

void old_libdwell_check(struct collector *collector, const struct elf_file *file, const char *path)
{
    if (version_matters(collector, file) && libdwell_held_by(file) == LIBDWELL_OTHER_VERSION)
        warn(collector, path);
}

struct version_check {
    struct file_check check;
    struct collector *collector;
    enum libdwell_kind kind;
};

static void find_version(struct file_check *check, const struct elf_file *file)
{
    ((struct version_check *)check)->kind = libdwell_held_by(file);
}

static void report_version(struct file_check *check)
{
    const struct version_check *found = (struct version_check *)check;
    check->module->lacks_libdwell = found->kind != LIBDWELL_CURRENT;
    if (found->kind == LIBDWELL_OTHER_VERSION)
        warn(found->collector, check->module->path);
}

void old_libdwell_check_module(struct collector *collector, struct module *module)
{
    if (!module->readable || module->libdwell_was_checked)
        return;
    module->libdwell_was_checked = true;
    if (version_matters(collector, &module->file))
        old_libdwell_check_attached(collector, module);
}

void old_libdwell_check_attached(struct collector *collector, struct module *module)
{
    struct version_check *search = must_malloc(sizeof *search);
    *search = (struct version_check){
        .check = {.read = find_version, .report = report_version, .module = module},
        .collector = collector};
    file_check_submit(&collector->checks, &search->check);
}
