/* Turns the mappings that the kernel tells of into modules. */
#include <limits.h>
#include <unistd.h>

#include "capture/heap_events.h"
#include "capture/old_libdwell.h"

void collector_map(struct collector *collector, pid_t pid, struct address_space *space,
                   const struct proc_mapping *mapping)
{
    const struct file_identity *file = &mapping->file;
    uint64_t start = mapping->start;
    uint64_t end = mapping->end;
    static const char deleted[] = " (deleted)";
    struct text path = text_of(file->path);
    if (text_ends_with(path, deleted))
        path.length -= strlen(deleted);
    AUTO_FREE char *name = copy_prefix(path.start, path.length);
    struct file_identity identity = *file;
    identity.path = name;
    /* The vDSO of a 32-bit process is not ours. */
    bool is_vdso = strcmp(name, VDSO_PATH) == 0 && start > UINT32_MAX;
    bool is_file = name[0] == '/' && name[1] != '/' && !starts_with(name, "/dev/zero");
    struct module *module = is_file || is_vdso
                                ? module_cache_get(&collector->modules, &identity, pid, start, end)
                                : NULL;
    if (module && !space->executable)
        heap_check_program(collector, module);
    if (module && module->readable && !module->libdwell_was_checked) {
        module->libdwell_was_checked = true;
        old_libdwell_check(collector, &module->file, module->path);
    }
    address_space_map(space, module, start, end, mapping->offset);
    if (!module && collector->injected && collector->injected_bias - start < end - start)
        address_space_load(space, collector->injected, collector->injected_bias);
}

void collector_read_mappings(struct collector *collector, pid_t pid, struct address_space *space)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    char program[PATH_MAX] = "";
    if (readlink(link, program, sizeof program - 1) < 0 || !proc_read_mappings(pid, &mappings))
        return;
    /* The first file that is mapped is taken for the program. */
    for (int is_rest = 0; is_rest < 2; is_rest++)
        vector_each (mapping, &mappings.all)
            if (mapping->is_code && is_rest == (strcmp(mapping->file.path, program) != 0))
                collector_map(collector, pid, space, mapping);
}
