#include "patch/entrances_sweep.h"

void sweep_add(struct sweep *sweep, uint64_t target, struct entrance entrance)
{
    if (target < sweep->functions.items[0].start || target >= vector_last(&sweep->functions).end)
        return;
    const struct address_range *function = vector_find_range(&sweep->functions, target);
    if (!function)
        return;
    entrance.function = function->start;
    entrance.is_to_start = target == function->start;
    /* A pointer into a function is a label's, to which only that function jumps. */
    if (entrance.is_to_start || entrance.kind != ENTRANCE_POINTER)
        vector_push(&sweep->entrances->list, entrance);
}

/* Starting again at each function keeps data among the code from hiding later instructions. */
static void sweep_segment(struct sweep *sweep, const struct elf_segment *segment)
{
    uint64_t swept = segment->start;
    vector_each (function, &sweep->functions) {
        if (function->start < segment->start || function->start >= segment->end)
            continue;
        if (swept < function->start)
            machine_sweep_range(sweep, swept, function->start);
        if (sweep->running_on.site)
            sweep_add(sweep, function->start, sweep->running_on);
        sweep->function = *function;
        machine_sweep_range(sweep, function->start, function->end);
        sweep->function = (struct address_range){0};
        swept = GREATER(swept, function->end);
    }
    if (swept < segment->end)
        machine_sweep_range(sweep, swept, segment->end);
}

/*
 * The relocations and the dynamic symbols are loaded too, so this finds what they hold. Only a
 * pointer that needs no relocation can hide in a packed struct.
 */
static void search_segment(struct sweep *sweep, const struct elf_segment *segment)
{
    size_t step = sweep->has_fixed_addresses ? 1 : sizeof(uint64_t);
    struct cursor bytes = elf_file_at(sweep->file, segment->start);
    for (size_t at = -segment->start % step; at + sizeof(uint64_t) <= cursor_left(&bytes);
         at += step) {
        uint64_t word;
        memcpy(&word, bytes.at + at, sizeof word);
        sweep_add(sweep, word, (struct entrance){.kind = ENTRANCE_POINTER});
    }
}

static int compare_entrances(const void *left, const void *right)
{
    const struct entrance *a = left;
    const struct entrance *b = right;
    return COMPARE(a->function, b->function) ?: COMPARE(a->site, b->site);
}

void entrances_find(struct entrances *entrances, const struct elf_file *file)
{
    *entrances = (struct entrances){0};
    struct sweep sweep = {.entrances = entrances,
                          .file = file,
                          .has_fixed_addresses = file->header.e_type == ET_EXEC};
    function_bounds_read(file, &sweep.functions);
    if (!sweep.functions.count)
        return;
    vector_each (segment, &file->segments) {
        if (segment->executable)
            sweep_segment(&sweep, segment);
        search_segment(&sweep, segment);
    }
    vector_sort(&entrances->list, compare_entrances);
    instruction_reader_deinit(&sweep.reader);
    vector_free(&sweep.functions);
}
