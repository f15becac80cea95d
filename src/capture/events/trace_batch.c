#include "capture/events/trace_batch.h"

enum {
    /* Small enough to stay in the processor's cache, and to be a fraction of a reader's window. */
    FULL_SIZE = 1 << 20,
    TYPE_SIZE = 8
};

string_id trace_batch_text(struct trace_batch *batch, struct text text)
{
    size_t known = string_table_size(&batch->chunk.strings);
    string_id id = string_table_add(&batch->chunk.strings, text);
    batch->size += id == known ? text.length : 0;
    return id;
}

uint32_t trace_batch_type(struct trace_batch *batch, enum event_kind kind, struct text name,
                          uint32_t fields)
{
    string_id name_id = trace_batch_text(batch, name);
    struct map_entry *entry =
        map_insert(&batch->type_ids, map_key_pair(name_id, fields << 8 | kind));
    if (!entry->number) {
        vector_push(&batch->chunk.event_types, {.kind = kind, .name = name_id, .fields = fields});
        entry->number = batch->chunk.event_types.count;
        batch->size += TYPE_SIZE;
    }
    return (uint32_t)entry->number;
}

bool trace_batch_is_full(const struct trace_batch *batch)
{
    return batch->size > FULL_SIZE;
}

void trace_batch_deinit(struct trace_batch *batch)
{
    chunk_deinit(&batch->chunk);
    stack_index_deinit(&batch->callers);
    map_deinit(&batch->type_ids);
    memset(batch, 0, sizeof *batch);
}
