/* Turns the mappings that the kernel tells of into modules. */
#include "capture/collect/mappings.h"

#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/collect/moved_code.h"

#define OVERWRITE_CHECK_INTERVAL_NS (50 * MILLISECOND)

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

/* NULL for memory that is no file's. */
static struct module *module_of(struct collector *collector, pid_t pid,
                                const struct proc_mapping *mapping)
{
    struct text path = path_before_deletion(mapping->file.path);
    AUTO_FREE char *name = copy_prefix(path.start, path.length);
    struct file_identity identity = mapping->file;
    identity.path = name;
    /* The vDSO of a 32-bit process is not ours. */
    bool is_vdso = strcmp(name, VDSO_PATH) == 0 && mapping->start > UINT32_MAX;
    bool is_file = name[0] == '/' && !HAS_PREFIX(name, "//", "/dev/zero", "/anon_hugepage");
    return is_file || is_vdso
               ? module_cache_get(&collector->modules, &identity, pid, mapping->start, mapping->end)
               : NULL;
}

static void check_module(struct collector *collector, const struct address_space *space,
                         struct module *module)
{
    const struct module_listener *listener = &collector->module_listener;
    if (module && listener->on_mapped)
        listener->on_mapped(listener->context, module, !space->executable);
}

/*
 * Perf events tell a file by its build id and /proc by its inode, and the cache has a module for
 * each. A range that is told of again keeps its module, by which the space knows its program and
 * its interpreter.
 */
static struct module *as_known_to(const struct address_space *space, uint64_t start, uint64_t end,
                                  struct module *module)
{
    if (!module || !module->readable || !*module->file.build_id)
        return module;
    for (size_t i = vector_upper_bound(&space->regions, end, start);
         i < space->regions.count && space->regions.items[i].start < end; i++) {
        struct module *known = space->regions.items[i].module;
        if (known && known->readable && strcmp(known->file.build_id, module->file.build_id) == 0 &&
            strcmp(known->path, module->path) == 0 &&
            (known == module || !elf_file_has_changed(&known->file)))
            return known;
    }
    return module;
}

void collector_map(struct collector *collector, pid_t pid, struct address_space *space,
                   const struct proc_mapping *mapping)
{
    uint64_t start = mapping->start;
    uint64_t end = mapping->end;
    struct module *module = as_known_to(space, start, end, module_of(collector, pid, mapping));
    check_module(collector, space, module);
    CLEANUP(address_space_deinit) struct address_space replaced = {0};
    if (!module || module->origin == FILE_NOT_ELF)
        address_space_copy_range(&replaced, space, start, end);
    address_space_map(space, module, start, end, mapping->offset);
    const struct injected_process *injection =
        module ? NULL : collector_find_library(collector, pid, space, start, end);
    if (injection)
        address_space_load(space, injection->library, injection->library_bias);
    else
        vector_each (region, &replaced.regions)
            if (region->module)
                moved_code_claim(space, pid, *region);
}

/* Code that was moved before dwell came still lies between the other segments of its file. */
static void claim_for_neighbour(struct collector *collector, pid_t pid, struct address_space *space,
                                const struct proc_mapping *code,
                                const struct proc_mapping *neighbour)
{
    if (neighbour->start > code->end + HUGE_PAGE_SIZE ||
        code->start > neighbour->end + HUGE_PAGE_SIZE || !neighbour->file.inode)
        return;
    struct module *module = module_of(collector, pid, neighbour);
    if (!module)
        return;
    uint64_t page = (uint64_t)getpagesize();
    vector_each (segment, &module->file.segments) {
        if (neighbour->offset < segment->file_offset / page * page ||
            neighbour->offset >= segment->file_offset + (segment->end - segment->start))
            continue;
        uint64_t bias =
            neighbour->start - neighbour->offset - (segment->start - segment->file_offset);
        moved_code_claim(
            space, pid,
            (struct code_region){
                .start = code->start, .end = code->end, .bias = bias, .module = module});
    }
}

void collector_read_mappings(struct collector *collector, pid_t pid, struct address_space *space)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    char program[PATH_MAX] = "";
    if (readlink(link, program, sizeof program - 1) < 0 || !proc_read_mappings(pid, &mappings))
        return;
    vector_each (mapping, &mappings.all) {
        if (space->executable || strcmp(mapping->file.path, program) != 0)
            continue;
        struct module *module = module_of(collector, pid, mapping);
        check_module(collector, space, module);
        space->executable = module ? module_retain(module) : NULL;
    }
    vector_each (mapping, &mappings.all) {
        if (!mapping->is_code)
            continue;
        collector_map(collector, pid, space, mapping);
        const struct code_region *region = vector_find_range(&space->regions, mapping->start);
        if (region && region->module && region->module->origin != FILE_NOT_ELF)
            continue;
        if (mapping > mappings.all.items)
            claim_for_neighbour(collector, pid, space, mapping, mapping - 1);
        if (mapping < &vector_last(&mappings.all))
            claim_for_neighbour(collector, pid, space, mapping, mapping + 1);
    }
}

void collector_note_exec(struct collector *collector, struct process *process, int64_t time_ns)
{
    address_space_deinit(&process->kernel_view);
    runtimes_forget(collector->runtimes, process->pid);
    process_forget_threads(process);
    process->exec_ns = time_ns;
}

static bool still_maps(pid_t pid, const struct code_region *region)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(pid, &mappings);
    const struct proc_mapping *mapping = vector_find_range(&mappings.all, region->start);
    return mapping && mapping->file.inode == region->module->file.status.st_ino;
}

static void forget_in(struct address_space *space, pid_t pid, struct module *module)
{
    vector_each (region, &space->regions) {
        if (region->module != module || !still_maps(pid, region))
            continue;
        region->module = module_create_overwritten(module);
        module_release(module);
    }
}

void collector_forget_overwritten(struct collector *collector)
{
    struct module_cache *cache = &collector->modules;
    if (monotonic_ns() - cache->checked_ns < OVERWRITE_CHECK_INTERVAL_NS)
        return;
    cache->checked_ns = monotonic_ns();
    vector_each (module, &cache->modules) {
        if ((*module)->references == 1 || (*module)->was_forgotten || !(*module)->file.is_copy ||
            !elf_file_differs_from_copy(&(*module)->file))
            continue;
        (*module)->was_forgotten = true;
        vector_each (process, &collector->processes.in_order) {
            forget_in(&(*process)->kernel_view, (*process)->pid, *module);
            forget_in(&(*process)->loader_view, (*process)->pid, *module);
        }
    }
}
