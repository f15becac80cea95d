#include "capture/collect/batch.h"

#include "capture/names/locations.h"
#include "recording/goroutines.h"

/* These keep a chunk far below the format's limit on its size. */
enum {
    FULL_LOCATIONS = 50000,
    FULL_STACKS = 1 << 20,
    FULL_EVENTS = 1 << 19,
    FULL_TEXT = 32 << 20
};

uint32_t batch_add_frame(struct batch *batch, uint32_t caller, struct code_frame frame)
{
    return stack_index_add_frame(&batch->stacks, &batch->chunk, caller, frame);
}

uint32_t batch_add_callees(struct batch *batch, uint32_t caller, const code_frame_vector *frames)
{
    for (size_t i = frames->count; i--;)
        caller = batch_add_frame(batch, caller, frames->items[i]);
    return caller;
}

uint32_t batch_add_stack(struct batch *batch, const code_frame_vector *frames, size_t skipped,
                         enum truncation truncation)
{
    uint32_t stack = truncation ? batch_add_frame(batch, 0, truncation_frame(truncation)) : 0;
    for (size_t i = frames->count; i > skipped; i--)
        stack = batch_add_frame(batch, stack, frames->items[i - 1]);
    return stack;
}

void batch_read_stack(const struct batch *batch, uint32_t stack, code_frame_vector *frames)
{
    const struct chunk *chunk = &batch->chunk;
    for (frames->count = 0; stack; stack = chunk->stacks.items[stack - 1].caller) {
        const struct chunk_location *location =
            &chunk->locations.items[chunk->stacks.items[stack - 1].location - 1];
        vector_push(frames, {.module = stack_index_module_of(&batch->stacks, location),
                             .address = location->address});
    }
}

/* The id of the item, which has no padding, in a table of the chunk. It is added if it is new. */
#define ID_IN_TABLE(table, index, item) \
    ({ \
        uint32_t id_ = \
            find_or_index(index, (table)->items, (table)->count, &(item), sizeof(item)); \
        if (id_ > (table)->count) \
            vector_push(table, item); \
        id_; \
    })

static uint32_t find_or_index(struct id_index *index, const void *items, size_t count,
                              const void *item, size_t size)
{
    uint64_t hash = hash_bytes(item, size);
    id_index_each (candidate, index, hash)
        if (memcmp((const char *)items + candidate.id * size, item, size) == 0)
            return candidate.id + 1;
    id_index_add(index, hash, count);
    return (uint32_t)count + 1;
}

uint32_t batch_add_identity(struct batch *batch, struct thread_identity identity)
{
    struct chunk *chunk = &batch->chunk;
    struct chunk_thread thread = {.pid = (uint32_t)identity.pid, .tid = (uint32_t)identity.tid};
    thread.process_name = string_table_intern(&chunk->strings, identity.process_name);
    thread.name = string_table_intern(&chunk->strings, identity.name);
    thread.executable = stack_index_add_module(&batch->stacks, chunk, identity.executable);
    return ID_IN_TABLE(&chunk->threads, &batch->thread_index, thread);
}

uint32_t batch_add_thread(struct batch *batch, struct process *process, pid_t tid)
{
    return batch_add_identity(batch, process_identify(process, tid));
}

uint32_t batch_add_labels(struct batch *batch, struct text span, struct text span_path,
                          uint64_t request)
{
    struct chunk *chunk = &batch->chunk;
    if (!span_path.length && !request)
        return 0;
    struct chunk_labels labels = {.span = string_table_add(&chunk->strings, span),
                                  .request = request};
    labels.span_path = string_table_add(&chunk->strings, span_path);
    return ID_IN_TABLE(&chunk->labels, &batch->label_index, labels);
}

uint32_t batch_add_tags(struct batch *batch, uint32_t previous, const struct sample_tag *tags,
                        size_t count)
{
    struct chunk *chunk = &batch->chunk;
    uint32_t id = previous;
    for (size_t i = 0; i < count; i++) {
        struct chunk_tag tag = {.previous = id, .number = tags[i].number};
        tag.key = string_table_intern(&chunk->strings, tags[i].key);
        tag.text = string_table_intern(&chunk->strings, tags[i].text ?: "");
        tag.unit = string_table_intern(&chunk->strings, tags[i].unit ?: "");
        id = ID_IN_TABLE(&chunk->tags, &batch->tag_index, tag);
    }
    return id;
}

uint32_t batch_add_goroutine_id(struct batch *batch, uint32_t previous, uint64_t id)
{
    const struct sample_tag tag = {.key = TAG_GOROUTINE, .number = (int64_t)id};
    return batch_add_tags(batch, previous, &tag, id != 0);
}

uint32_t batch_add_tag_pairs(struct batch *batch, struct text pairs)
{
    uint32_t id = 0;
    for (const char *key = pairs.start, *text; key < text_end(pairs);
         key = text + strlen(text) + 1) {
        text = key + strlen(key) + 1;
        id = batch_add_tags(batch, id, &(struct sample_tag){.key = key, .text = text}, 1);
    }
    return id;
}

uint32_t batch_add_goroutine_tags(struct batch *batch, const struct goroutine_tags *tags)
{
    return batch_add_goroutine_id(batch, batch_add_tag_pairs(batch, buffer_text(&tags->pairs)),
                                  tags->id);
}

void batch_note_goroutine_sample(struct batch *batch, struct sample_place place,
                                 uint32_t goroutine_tags)
{
    const struct chunk_tag *last =
        goroutine_tags ? &batch->chunk.tags.items[goroutine_tags - 1] : NULL;
    if (last && !last->text &&
        text_is(string_table_text(&batch->chunk.strings, last->key), TAG_GOROUTINE))
        vector_push(&batch->goroutine_samples, {place, (uint64_t)last->number});
}

struct chunk_sample *batch_sample_at(struct batch *batch, struct sample_place place)
{
    return &batch->chunk.sampled.items[place.stream].samples.items[place.index];
}

bool batch_is_full(const struct batch *batch)
{
    const struct chunk *chunk = &batch->chunk;
    size_t events = chunk->heap.events.count + chunk->tags.count;
    vector_each (stream, &chunk->sampled)
        events += stream->samples.count;
    return chunk->locations.count > FULL_LOCATIONS || chunk->stacks.count > FULL_STACKS ||
           events > FULL_EVENTS || chunk->strings.arena.reserved > FULL_TEXT;
}

void batch_symbolize(struct batch *batch, struct warnings *warnings)
{
    locations_name(&batch->chunk, batch->stacks.modules.items, warnings);
    vector_each (sequel, &batch->sequels)
        (*sequel)->run(*sequel, batch, warnings);
}

void batch_destroy(struct batch *batch)
{
    if (!batch)
        return;
    vector_each (sequel, &batch->sequels)
        (*sequel)->destroy(*sequel);
    vector_free(&batch->sequels);
    vector_free(&batch->goroutine_samples);
    stack_index_deinit(&batch->stacks);
    id_index_deinit(&batch->thread_index);
    id_index_deinit(&batch->label_index);
    id_index_deinit(&batch->tag_index);
    chunk_deinit(&batch->chunk);
    free(batch);
}
