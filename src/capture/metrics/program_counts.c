#include "capture/metrics/program_counts.h"

#include <math.h>

#include "base/clock.h"
#include "base/map.h"

static void take_cell(struct program_counts *counts, struct metric_cell *cell)
{
    char name[sizeof cell->name];
    memcpy(name, cell->name, sizeof name);
    name[sizeof name - 1] = '\0';
    if (string_table_size(&counts->names) > 2 * (size_t)METRIC_CELLS) {
        counts->has_refused = true;
        return;
    }
    string_id id = string_table_intern(&counts->names, name);
    if (!id)
        return;
    struct metric_reading taken = cell_take(cell, string_table_get(&counts->names, id));
    if (id > counts->own.count)
        vector_push(&counts->own, {0});
    struct metric_reading *sum = &vector_at(&counts->own, id - 1);
    taken.total += sum->kind == taken.kind ? sum->total : 0;
    *sum = taken;
}

static void take_page(struct program_counts *counts, struct metric_page *page, bool is_over)
{
    if (is_over)
        page->paused_since_ns = 0;
    pauses_take(&counts->pauses, page, monotonic_ns());
    counts->has_refused |= page->has_refused;
    for (size_t i = 0; i < METRIC_CELLS; i++)
        if (page->cells[i].kind)
            take_cell(counts, &page->cells[i]);
}

static void take_tally(struct program_counts *counts, const struct heap_tally *tally,
                       struct heap_tally *seen)
{
    const volatile struct heap_tally *shared = tally;
    struct heap_tally now = {.allocations = shared->allocations, shared->bytes, shared->frees};
    counts->has_heap = true;
    counts->allocations += now.allocations - seen->allocations;
    counts->allocated_bytes += now.bytes - seen->bytes;
    counts->frees += now.frees - seen->frees;
    *seen = now;
}

static void note_image(struct map *last_images, uint64_t owner)
{
    struct map_entry *last = owner ? map_insert(last_images, owner >> 32) : NULL;
    if (last)
        last->number = GREATER(last->number, owner);
}

/* An image, which is one exec of a process, ends with the process or at its next exec. */
static bool route_owner(const struct map *last_images, uint64_t owner, count_router *route,
                        void *context, struct program_counts **counts)
{
    *counts = NULL;
    if (!owner)
        return false;
    const struct map_entry *last = map_find(last_images, owner >> 32);
    return route(context, (pid_t)(owner >> 32), counts) == OWNER_IS_OVER ||
           (last && last->number > owner);
}

void count_source_take(struct count_source *source, count_router *route, void *context)
{
    struct session *session = source->reader->session;
    if (!session)
        return;
    struct shared_pool *pool = &source->reader->pool;
    uint32_t used = session->tallies_used;
    while (source->tallies.count < LESSER(used, pool->layout.tally_capacity))
        vector_push(&source->tallies, {0});
    for (uint32_t extent = 0; shared_pool_hold_next(pool, EXTENT_METRICS, &extent); extent++) {
        struct metric_extent *shared = shared_pool_header(pool, extent);
        vector_push(&source->pages,
                    {.owner = shared->owner, .extent = extent, .page = &shared->page});
    }
    CLEANUP(map_deinit) struct map last_images = {0};
    vector_each (held, &source->pages)
        note_image(&last_images, held->owner);
    for (size_t i = 0; i < source->tallies.count; i++)
        note_image(&last_images, pool->tallies[i].owner);

    struct program_counts *counts;
    size_t kept = 0;
    vector_each (held, &source->pages) {
        bool is_over = route_owner(&last_images, held->owner, route, context, &counts);
        if (counts)
            take_page(counts, held->page, is_over);
        if (is_over)
            shared_pool_free(pool, held->extent);
        else
            source->pages.items[kept++] = *held;
    }
    source->pages.count = kept;
    vector_each (seen, &source->tallies) {
        struct heap_tally *tally = &pool->tallies[seen - source->tallies.items];
        bool is_over = route_owner(&last_images, tally->owner, route, context, &counts);
        if (counts)
            take_tally(counts, tally, seen);
        if (is_over) {
            *seen = (struct heap_tally){0};
            tally->allocations = tally->bytes = tally->frees = 0;
            tally->is_idle = false;
            tally->owner = 0;
        }
    }
}

void count_source_deinit(struct count_source *source)
{
    vector_free(&source->pages);
    vector_free(&source->tallies);
}

const char *snapshot_take_counts(struct metric_snapshot *snapshot, struct program_counts *counts,
                                 uint64_t heap_growth)
{
    if (counts->has_heap) {
        snapshot_add_amount(snapshot, "alloc_bytes_per_sec", READING_COUNT,
                            counts->allocated_bytes);
        snapshot_add_amount(snapshot, "allocs_per_sec", READING_COUNT, counts->allocations);
        snapshot_add_amount(snapshot, "frees_per_sec", READING_COUNT, counts->frees);
        snapshot_add_amount(snapshot, "heap_growth_bytes_per_sec", READING_LEVEL, heap_growth);
    }
    snapshot_add_pauses(snapshot, &counts->pauses);
    const char *hidden = NULL;
    vector_each (reading, &counts->own) {
        if (!snapshot_add(snapshot, *reading))
            hidden = reading->name;
        reading->total = 0;
        reading->gauge = NAN;
    }
    counts->pauses = (struct pause_amounts){0};
    counts->has_heap = false;
    counts->allocations = counts->allocated_bytes = counts->frees = 0;
    return hidden;
}

void program_counts_deinit(struct program_counts *counts)
{
    string_table_deinit(&counts->names);
    vector_free(&counts->own);
}
