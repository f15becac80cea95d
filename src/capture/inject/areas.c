#include "capture/inject/areas.h"

enum {
    REACH = JUMP_REACH - LARGEST_PAGE + 1,
    LOWEST_ADDRESS = 64 << 10,
};

/* The kernel merges adjacent mappings, so one mapping may hold several areas. */
void areas_find_in(const struct tracee *tracee, const struct proc_mappings *mappings,
                   area_vector *areas)
{
    vector_each (mapping, &mappings->all) {
        struct area_header area;
        for (uint64_t at = mapping->start;
             mapping->is_code && !*mapping->file.path && at < mapping->end &&
             tracee_read(tracee, at, &area, sizeof area) &&
             memcmp(area.magic, AREA_MAGIC, sizeof area.magic) == 0 && area.start == at &&
             area.size >= page_size() && area.size < REACH;
             at += area.size)
            vector_push(areas, area);
    }
}

void areas_find(const struct tracee *tracee, area_vector *areas)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(tracee->pid, &mappings);
    areas_find_in(tracee, &mappings, areas);
}

void areas_refresh(const struct tracee *tracee, area_vector *areas)
{
    size_t kept = 0;
    vector_each (area, areas) {
        struct area_header now;
        if (tracee_read(tracee, area->start, &now, sizeof now) && area_is_same(area, &now))
            areas->items[kept++] = *area;
    }
    areas->count = kept;
}

bool areas_include(const area_vector *areas, enum area_kind kind)
{
    vector_each (area, areas)
        if (area->kind == kind)
            return true;
    return false;
}

void area_settle(struct area_header *area, uint64_t start, struct proc_mappings *mappings)
{
    memcpy(area->magic, AREA_MAGIC, sizeof area->magic);
    area->start = start;
    area->code_end = start + area->size;
    size_t index = vector_upper_bound(&mappings->all, start, start);
    struct proc_mapping *last = vector_extend(&mappings->all, 1);
    struct proc_mapping *slot = mappings->all.items + index;
    memmove(slot + 1, slot, (size_t)(last - slot) * sizeof *slot);
    *slot = (struct proc_mapping){.start = start, .end = area->code_end, .file.path = ""};
}

/* Takes the top of a gap, so that a heap below can still grow, and prefers gaps below the module.
 */
struct error *area_place(struct area_header *area, struct elf_segment near,
                         struct proc_mappings *mappings)
{
    uint64_t gap_start = LOWEST_ADDRESS;
    uint64_t best = 0;
    vector_each (next, &mappings->all) {
        uint64_t end = LESSER(next->start, (near.start + REACH) & -page_size());
        bool fits = end >= gap_start + area->size && end - area->size + REACH >= near.end &&
                    !(end == next->start && strcmp(next->file.path, "[stack]") == 0);
        if (fits && (!best || best > near.start || end <= near.start))
            best = end - area->size;
        gap_start = GREATER(gap_start, next->end);
    }
    if (!best)
        return error_new("it has no free addresses near its code");
    area_settle(area, best, mappings);
    return NULL;
}
