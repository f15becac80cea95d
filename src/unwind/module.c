#include "unwind/module.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "symbols/symbol_table.h"
#include "unwind/machine.h"
#include "wire/calls.h"

/* Modules that nothing maps stay open up to about this many, for the next process to use. */
enum {
    SPARE_MODULES = 128
};

void module_cache_init(struct module_cache *cache)
{
    *cache =
        (struct module_cache){.sweep_at = SPARE_MODULES, .created_ns = clock_ns(CLOCK_REALTIME)};
}

/* Every 64-bit process has the same vDSO as ours. */
static int open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int descriptor = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (descriptor >= 0)
        write_fully(descriptor, header,
                    header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
    return descriptor;
}

/* A file that has not changed since `trusted_before_ns` is taken to be the one at its path. */
static bool is_same_file(const struct elf_file *file, const struct file_identity *identity,
                         int64_t trusted_before_ns)
{
    if (*identity->build_id)
        return strcmp(identity->build_id, file->build_id) == 0;
    if (identity->modified_ns)
        return identity->inode == file->status.st_ino &&
               identity->modified_ns == timespec_ns(file->status.st_mtim);
    /* Overlay file systems give the kernel and stat() different inode numbers. */
    return (uint32_t)identity->inode == (uint32_t)file->status.st_ino ||
           timespec_ns(file->status.st_ctim) < trusted_before_ns;
}

static bool succeeded(struct error *error)
{
    error_free(error);
    return !error;
}

static bool open_file(const struct module_cache *cache, struct module *module, pid_t pid,
                      uint64_t start, uint64_t end)
{
    if (strcmp(module->path, VDSO_PATH) == 0)
        return succeeded(elf_file_init(&module->file, open_vdso()));

    /* The process may have another root, and its files may be deleted or replaced by now. */
    AUTO_FREE char *mapped =
        format_string("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
    AUTO_FREE char *rooted = format_string("/proc/%d/root%s", pid, module->path);
    AUTO_FREE char *executable = format_string("/proc/%d/exe", pid);
    const char *candidates[] = {mapped, rooted, module->path, executable};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        /* What /proc offers may belong to a later program: it must match outright. */
        bool by_path = candidates[i] == rooted || candidates[i] == module->path;
        if (succeeded(elf_file_open(&module->file, candidates[i])) &&
            is_same_file(&module->file, &module->identity, by_path ? cache->created_ns : 0))
            return true;
        elf_file_deinit(&module->file);
    }
    return false;
}

static void find_return_stubs(struct module *module)
{
    CLEANUP(symbol_table_deinit) struct symbol_table table = {0};
    symbol_table_add_file(&table, &module->file);
    vector_each (symbol, &table.symbols)
        if (strcmp(symbol->name, RETURN_STUBS_SYMBOL) == 0)
            module->return_stubs = symbol->start;
    module->is_preloaded = true;
    if (module->return_stubs)
        module->return_addresses = machine_return_stub_slot(&module->file, module->return_stubs);
}

static struct module *module_create(const struct module_cache *cache,
                                    const struct file_identity *identity, pid_t pid, uint64_t start,
                                    uint64_t end)
{
    struct module *module = must_calloc(1, sizeof *module);
    module->references = 1;
    module->seen_path = copy_string(identity->path);
    module->identity = *identity;
    module->identity.path = module->seen_path;
    module->path = *identity->path == '/' ? realpath(identity->path, NULL) : NULL;
    if (!module->path)
        module->path = copy_string(identity->path);
    module->readable = open_file(cache, module, pid, start, end);
    if (module->readable)
        rule_table_init(&module->rules, &module->file);
    if (module->readable &&
        HAS_PREFIX(path_base(module->path), "libdwell-preload", "libdwell-injected"))
        find_return_stubs(module);
    return module;
}

static uint64_t hash_identity(const struct file_identity *identity)
{
    return hash_pair(hash_bytes(identity->path, strlen(identity->path)), identity->inode);
}

static bool is_cached_as(const struct module *module, const struct file_identity *identity)
{
    const struct file_identity *known = &module->identity;
    return known->inode == identity->inode && known->modified_ns == identity->modified_ns &&
           strcmp(known->path, identity->path) == 0 &&
           strcmp(known->build_id, identity->build_id) == 0 &&
           !(module->readable && elf_file_was_overwritten(&module->file));
}

static void sweep(struct module_cache *cache)
{
    id_index_deinit(&cache->index);
    size_t kept = 0;
    vector_each (module, &cache->modules) {
        if ((*module)->references == 1) {
            module_release(*module);
            continue;
        }
        id_index_add(&cache->index, hash_identity(&(*module)->identity), kept);
        cache->modules.items[kept++] = *module;
    }
    cache->modules.count = kept;
    cache->sweep_at = kept + SPARE_MODULES;
}

struct module *module_cache_get(struct module_cache *cache, const struct file_identity *identity,
                                pid_t pid, uint64_t start, uint64_t end)
{
    uint64_t hash = hash_identity(identity);
    id_index_each (candidate, &cache->index, hash)
        if (is_cached_as(cache->modules.items[candidate.id], identity))
            return cache->modules.items[candidate.id];
    if (cache->modules.count >= cache->sweep_at)
        sweep(cache);
    id_index_add(&cache->index, hash, cache->modules.count);
    vector_push(&cache->modules, module_create(cache, identity, pid, start, end));
    return vector_last(&cache->modules);
}

void module_cache_deinit(struct module_cache *cache)
{
    vector_each (module, &cache->modules)
        module_release(*module);
    vector_free(&cache->modules);
    id_index_deinit(&cache->index);
}

struct module *module_retain(struct module *module)
{
    module->references++;
    return module;
}

void module_release(struct module *module)
{
    if (!module || --module->references)
        return;
    symbolizer_destroy(module->symbolizer);
    rule_table_deinit(&module->rules);
    vector_free(&module->thunks.steps);
    elf_file_deinit(&module->file);
    free(module->seen_path);
    free(module->path);
    free(module);
}

struct symbolizer *module_symbolizer(struct module *module)
{
    if (!module->readable || elf_file_was_overwritten(&module->file))
        return NULL;
    if (!module->symbolizer)
        error_free(symbolizer_create(fcntl(module->file.descriptor, F_DUPFD_CLOEXEC, 0),
                                     module->path, &module->symbolizer));
    return module->symbolizer;
}

char *module_unreadable_notice(const struct module *module)
{
    return format_string(
        "%s has no names or callers: it is not a binary that can be read, or it was "
        "replaced or deleted while the program ran",
        module->path);
}
