#include "capture/go/globals.h"

#include "base/map.h"

static bool is_variable(const struct elf_file *file, uint64_t address)
{
    vector_each (segment, &file->segments)
        if (segment->writable && address >= segment->start && address < segment->memory_end)
            return true;
    return false;
}

void go_list_variables(struct go_finder *finder, const char *function, u64_vector *addresses)
{
    const struct go_table *table = &finder->program.table;
    AUTO_FREE char *name = format_string("runtime.%s", function);
    AUTO_VECTOR u64_vector references = {0};
    struct go_function found;
    if (go_table_function_named(table, name, &found))
        machine_go_list_references(&finder->program, &found, &finder->reader, &references);
    vector_each (address, &references)
        if (is_variable(table->file, *address))
            vector_push(addresses, *address);
}

static void collect_uses(struct go_finder *finder, const struct go_clue *clue, struct map *uses)
{
    AUTO_VECTOR u64_vector addresses = {0};
    for (size_t i = 0; i < COUNT_OF(clue->functions) && clue->functions[i]; i++)
        go_list_variables(finder, clue->functions[i], &addresses);
    vector_each (address, &addresses)
        map_insert(uses, *address);
}

static bool fits(const struct go_clue *clue, const struct map *uses, uint64_t address)
{
    for (size_t i = 0; i < GREATER(clue->offset_count, 1); i++)
        if (!map_find(uses, address + clue->offsets[i]))
            return clue->is_negated;
    return !clue->is_negated;
}

uint64_t go_find_variable(struct go_finder *finder, const struct go_clue *clues, size_t count)
{
    AUTO_VECTOR u64_vector candidates = {0};
    for (const struct go_clue *clue = clues; clue < clues + count; clue++) {
        CLEANUP(map_deinit) struct map uses = {0};
        collect_uses(finder, clue, &uses);
        if (clue == clues)
            map_each (use, &uses)
                vector_push(&candidates, use->key - clue->offsets[0]);
        size_t kept = 0;
        vector_each (candidate, &candidates)
            if (fits(clue, &uses, *candidate))
                candidates.items[kept++] = *candidate;
        candidates.count = kept;
    }
    return candidates.count == 1 ? candidates.items[0] : 0;
}
