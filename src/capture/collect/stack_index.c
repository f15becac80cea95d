#include "capture/collect/stack_index.h"

static struct chunk_module describe_module(struct chunk *chunk, const struct module *module)
{
    struct chunk_module description = {
        .path = string_table_intern(&chunk->strings, module->path),
        .build_id = string_table_intern(
            &chunk->strings, module->readable ? module->file.build_id : module->identity.build_id),
    };
    vector_each (segment, &module->file.segments) {
        if (!segment->executable)
            continue;
        if (!description.end) {
            description.start = segment->start;
            description.file_offset = segment->file_offset;
        }
        description.end = segment->end;
    }
    return description;
}

uint32_t stack_index_add_module(struct stack_index *index, struct chunk *chunk,
                                struct module *module)
{
    if (!module)
        return 0;
    struct map_entry *entry = map_insert(&index->module_ids, (uintptr_t)module);
    if (!entry->number) {
        vector_push(&index->modules, module_retain(module));
        vector_push(&chunk->modules, describe_module(chunk, module));
        entry->number = index->modules.count;
    }
    return (uint32_t)entry->number;
}

struct module *stack_index_module_of(const struct stack_index *index,
                                     const struct chunk_location *location)
{
    return location->module ? index->modules.items[location->module - 1] : NULL;
}

static uint32_t add_location(struct stack_index *index, struct chunk *chunk,
                             struct code_frame frame)
{
    uint64_t hash = hash_u64(frame.address + ((uintptr_t)frame.module << 16));
    id_index_each (candidate, &index->location_index, hash) {
        const struct chunk_location *known = &chunk->locations.items[candidate.id];
        if (known->address == frame.address && stack_index_module_of(index, known) == frame.module)
            return candidate.id + 1;
    }
    id_index_add(&index->location_index, hash, chunk->locations.count);
    vector_push(&chunk->locations, {.address = frame.address,
                                    .module = stack_index_add_module(index, chunk, frame.module)});
    return (uint32_t)chunk->locations.count;
}

uint32_t stack_index_add_frame(struct stack_index *index, struct chunk *chunk, uint32_t caller,
                               struct code_frame frame)
{
    uint32_t location = add_location(index, chunk, frame);
    struct map_entry *entry = map_insert(&index->stack_ids, map_key_pair(caller, location));
    if (!entry->number) {
        vector_push(&chunk->stacks, {.caller = caller, .location = location});
        entry->number = chunk->stacks.count;
    }
    return (uint32_t)entry->number;
}

void stack_index_deinit(struct stack_index *index)
{
    vector_each (module, &index->modules)
        module_release(*module);
    vector_free(&index->modules);
    map_deinit(&index->module_ids);
    id_index_deinit(&index->location_index);
    map_deinit(&index->stack_ids);
}
