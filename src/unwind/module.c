#include "unwind/module.h"

#include <unistd.h>

#include "base/debug_log.h"
#include "base/file.h"
#include "processor/processor.h"
#include "symbols/debug_file.h"
#include "symbols/symbol_table.h"
#include "wire/calls.h"

/* Modules that nothing maps stay open up to about this many, for the next process to use. */
enum {
    SPARE_MODULES = 128,
    /* A program may load more libraries than we may have descriptors. */
    KEPT_DESCRIPTORS_PERCENT = 25,
};

void module_cache_init(struct module_cache *cache)
{
    *cache = (struct module_cache){.sweep_at = SPARE_MODULES};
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
        module->return_addresses =
            host_processor->return_stub_slot(&module->file, module->return_stubs);
}

static struct module *module_allocate(const struct file_identity *identity)
{
    struct module *module = must_calloc(1, sizeof *module);
    module->file.descriptor = -1;
    module->references = 1;
    module->names_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    module->seen_path = copy_string(identity->path);
    module->identity = *identity;
    module->identity.path = module->seen_path;
    module->path = *identity->path == '/' ? realpath(identity->path, NULL) : NULL;
    if (!module->path)
        module->path = copy_string(identity->path);
    return module;
}

struct module *module_create_of_kind(const struct frame_kind *kind, const char *name, void *names,
                                     void (*destroy_names)(void *))
{
    struct module *module = module_allocate(&(struct file_identity){.path = name});
    module->origin = FILE_NOT_ELF;
    module->kind = kind;
    module->names = names;
    module->destroy_names = destroy_names;
    return module;
}

struct module *module_create_overwritten(const struct module *module)
{
    struct module *successor = module_allocate(&(struct file_identity){.path = module->path});
    successor->origin = FILE_OVERWRITTEN;
    return successor;
}

static void log_module(const struct module *module)
{
    AUTO_FREE char *outcome =
        module->readable
            ? format_string("%s: read from %s; build id %s", module->path,
                            module->origin == FILE_REBUILT ? "the process's memory" : "its file",
                            *module->file.build_id ? module->file.build_id : "none")
            : module_unreadable_notice(module);
    debug_log(DEBUG_MODULES, "process %d: %s", module->sighting.pid ?: getpid(), outcome);
}

static struct module *module_create(const struct file_identity *identity,
                                    struct file_sighting sighting)
{
    struct module *module = module_allocate(identity);
    module->sighting = sighting;
    module->origin = module_file_open(&module->file, identity, sighting);
    module->readable = module->origin == FILE_ORIGINAL || module->origin == FILE_REBUILT;
    elf_file_spare_descriptor(&module->file, KEPT_DESCRIPTORS_PERCENT);
    /* Now, as the process may have ended by the time its addresses are named. */
    if (module->readable && sighting.pid > 0)
        debug_search_add_process(sighting.pid, identity->path);
    module->is_go = module->readable && go_built(&module->file);
    if (module->readable) {
        module->python = python_image_find(&module->file, module->path);
        rule_table_init(&module->rules, &module->file);
    }
    if (module->readable &&
        HAS_PREFIX(path_base(module->path), "libdwell-preload", "libdwell-injected"))
        find_return_stubs(module);
    if (debug_is_on(DEBUG_MODULES))
        log_module(module);
    return module;
}

static uint64_t hash_identity(const struct file_identity *identity)
{
    return hash_pair(hash_bytes(identity->path, strlen(identity->path)), identity->inode);
}

static bool is_cached_as(const struct module *module, const struct file_identity *identity,
                         pid_t pid)
{
    const struct file_identity *known = &module->identity;
    /* Another process may lead to a file that this one did not, or have reused its inode. */
    bool suits_any_process = module->origin == FILE_ORIGINAL || module->origin == FILE_NOT_ELF ||
                             (module->readable && *known->build_id);
    if (!suits_any_process && pid != module->sighting.pid)
        return false;
    return known->inode == identity->inode && known->modified_ns == identity->modified_ns &&
           strcmp(known->path, identity->path) == 0 &&
           strcmp(known->build_id, identity->build_id) == 0 &&
           !(module->readable && elf_file_has_changed(&module->file));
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
        if (is_cached_as(cache->modules.items[candidate.id], identity, pid))
            return cache->modules.items[candidate.id];
    if (cache->modules.count >= cache->sweep_at)
        sweep(cache);
    id_index_add(&cache->index, hash, cache->modules.count);
    vector_push(
        &cache->modules,
        module_create(identity, (struct file_sighting){.pid = pid, .start = start, .end = end}));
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
    if (module)
        module->references++;
    return module;
}

void module_release(struct module *module)
{
    if (!module || --module->references)
        return;
    if (module->destroy_names)
        module->destroy_names(module->names);
    rule_table_deinit(&module->rules);
    vector_free(&module->thunks.steps);
    elf_file_deinit(&module->file);
    map_deinit(&module->python_loops);
    free(module->seen_path);
    free(module->path);
    free(module);
}

struct error *module_open_again(const struct module *module, struct elf_file *file)
{
    TRY(elf_file_init(file, elf_file_reopen(&module->file)));
    elf_file_spare_descriptor(file, KEPT_DESCRIPTORS_PERCENT);
    return NULL;
}

char *module_unreadable_notice(const struct module *module)
{
    static const char *const causes[] = {
        [FILE_NOT_ELF] = "it is not an ELF binary",
        [FILE_OVERWRITTEN] = "it was overwritten in place after the program had loaded it",
        [FILE_GONE_AND_UNMAPPED] =
            "the file was replaced or deleted, or was only in memory, and the "
            "process ended or unloaded it before dwell could read it there",
        [FILE_GONE_AND_MEMORY_DENIED] = "the file was replaced or deleted, or was only in memory, "
                                        "and dwell may not read the process's memory",
        [FILE_DENIED] = "dwell may not read the file",
        [FILE_NO_DESCRIPTOR] = "dwell has too many files open (raise `ulimit -n`)",
        [FILE_NOT_HERE] = "the file that perf saw is neither at that path nor in perf's cache; put "
                          "it on PPROF_BINARY_PATH",
    };
    enum file_origin cause = !module->readable                         ? module->origin
                             : elf_file_was_overwritten(&module->file) ? FILE_OVERWRITTEN
                                                                       : FILE_NO_DESCRIPTOR;
    return format_string("%s has no names or callers: %s", module->path, causes[cause]);
}
