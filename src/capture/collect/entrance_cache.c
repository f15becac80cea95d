#include "capture/collect/entrance_cache.h"

#include "base/clock.h"
#include "capture/collect/file_check.h"

enum {
    /* Searching this much takes about as long as one sample stands for. */
    BYTES_FOR_EACH_SAMPLE = 256 << 10
};

#define IMMINENT_NS (5 * MILLISECOND)
#define KEPT_NS (30 * SECOND)

struct cached_module {
    struct module *module;
    uint64_t earned_bytes;
    int64_t wanted_ns;
    int64_t submitted_ns; /* or 0 */
    bool is_searching;
    struct entrances entrances; /* the worker's while it is searching */
};

struct entrance_search {
    struct file_check check;
    struct cached_module *cached;
};

static void search(struct file_check *check, const struct elf_file *file)
{
    entrances_find(&((struct entrance_search *)check)->cached->entrances, file);
}

static void conclude(struct file_check *check)
{
    ((struct entrance_search *)check)->cached->is_searching = false;
}

static uint64_t loaded_bytes(const struct module *module)
{
    uint64_t size = 0;
    vector_each (segment, &module->file.segments)
        size += segment->end - segment->start;
    return size;
}

void entrance_cache_want(struct entrance_cache *cache, struct module *module)
{
    struct map_entry *entry = map_insert(&cache->modules, (uintptr_t)module);
    struct cached_module *cached = entry->pointer;
    if (!cached) {
        cached = entry->pointer = must_calloc(1, sizeof *cached);
        cached->module = module_retain(module);
    }
    cached->wanted_ns = monotonic_ns();
    cached->earned_bytes += BYTES_FOR_EACH_SAMPLE;
    if (cached->submitted_ns || cached->earned_bytes < loaded_bytes(module))
        return;
    cached->submitted_ns = cached->wanted_ns;
    cached->is_searching = true;
    struct entrance_search *job = must_calloc(1, sizeof *job);
    job->check = (struct file_check){.read = search, .report = conclude, .module = module};
    job->cached = cached;
    file_check_submit(&cache->worker, &job->check);
}

static const struct cached_module *look_up(struct entrance_cache *cache,
                                           const struct module *module)
{
    worker_poll(&cache->worker);
    return map_pointer(&cache->modules, (uintptr_t)module);
}

bool entrance_cache_is_imminent(struct entrance_cache *cache, const struct module *module)
{
    const struct cached_module *cached = look_up(cache, module);
    return cached && cached->is_searching && monotonic_ns() < cached->submitted_ns + IMMINENT_NS &&
           loaded_bytes(module) <= BYTES_FOR_EACH_SAMPLE;
}

const struct entrances *entrance_cache_get(struct entrance_cache *cache,
                                           const struct module *module)
{
    const struct cached_module *cached = look_up(cache, module);
    return cached && !cached->is_searching && cached->entrances.list.count ? &cached->entrances
                                                                           : NULL;
}

static void destroy(struct cached_module *cached)
{
    entrances_deinit(&cached->entrances);
    module_release(cached->module);
    free(cached);
}

void entrance_cache_trim(struct entrance_cache *cache)
{
    worker_poll(&cache->worker);
    AUTO_VECTOR u64_vector unwanted = {0};
    int64_t now_ns = monotonic_ns();
    map_each (entry, &cache->modules) {
        const struct cached_module *cached = entry->pointer;
        if (!cached->is_searching && now_ns > cached->wanted_ns + KEPT_NS)
            vector_push(&unwanted, entry->key);
    }
    vector_each (key, &unwanted) {
        destroy(map_pointer(&cache->modules, *key));
        map_remove(&cache->modules, *key);
    }
}

void entrance_cache_deinit(struct entrance_cache *cache)
{
    worker_finish(&cache->worker);
    map_each (entry, &cache->modules)
        destroy(entry->pointer);
    map_deinit(&cache->modules);
}
