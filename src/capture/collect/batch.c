#include "capture/collect/batch.h"

#include <inttypes.h>

/* These keep a chunk far below the format's limit on its size. */
enum {
    FULL_LOCATIONS = 50000,
    FULL_STACKS = 1 << 20,
    FULL_EVENTS = 1 << 19,
    FULL_TEXT = 32 << 20
};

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

static uint32_t add_module(struct batch *batch, struct module *module)
{
    if (!module)
        return 0;
    struct map_entry *entry = map_insert(&batch->module_ids, (uintptr_t)module);
    if (!entry->number) {
        vector_push(&batch->modules, module_retain(module));
        vector_push(&batch->chunk.modules, describe_module(&batch->chunk, module));
        entry->number = batch->modules.count;
    }
    return (uint32_t)entry->number;
}

static struct module *module_of(const struct batch *batch, const struct chunk_location *location)
{
    return location->module ? batch->modules.items[location->module - 1] : NULL;
}

static uint32_t add_location(struct batch *batch, struct code_frame frame)
{
    struct chunk *chunk = &batch->chunk;
    uint64_t hash = hash_u64(frame.address + ((uintptr_t)frame.module << 16));
    id_index_each (candidate, &batch->location_index, hash) {
        const struct chunk_location *known = &chunk->locations.items[candidate.id];
        if (known->address == frame.address && module_of(batch, known) == frame.module)
            return candidate.id + 1;
    }
    id_index_add(&batch->location_index, hash, chunk->locations.count);
    vector_push(&chunk->locations,
                {.address = frame.address, .module = add_module(batch, frame.module)});
    return (uint32_t)chunk->locations.count;
}

uint32_t batch_add_frame(struct batch *batch, uint32_t caller, struct code_frame frame)
{
    uint32_t location = add_location(batch, frame);
    struct map_entry *entry = map_insert(&batch->stack_ids, map_key_pair(caller, location));
    if (!entry->number) {
        vector_push(&batch->chunk.stacks, {caller, location});
        entry->number = batch->chunk.stacks.count;
    }
    return (uint32_t)entry->number;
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
        vector_push(frames, {module_of(batch, location), location->address});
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

uint32_t batch_add_thread(struct batch *batch, struct process *process, pid_t tid)
{
    struct chunk *chunk = &batch->chunk;
    struct module *executable = process->kernel_view.executable ? process->kernel_view.executable
                                                                : process->loader_view.executable;
    struct chunk_thread thread = {.pid = (uint32_t)process->pid, .tid = (uint32_t)tid};
    thread.process_name =
        string_table_intern(&chunk->strings, process_thread_name(process, process->pid));
    thread.name = string_table_intern(&chunk->strings, process_thread_name(process, tid));
    thread.executable = add_module(batch, executable);
    return ID_IN_TABLE(&chunk->threads, &batch->thread_index, thread);
}

uint32_t batch_add_labels(struct batch *batch, struct text span, struct text span_path,
                          uint64_t request)
{
    struct chunk *chunk = &batch->chunk;
    if (!span_path.length && !request)
        return 0;
    struct chunk_labels labels = {string_table_add(&chunk->strings, span),
                                  string_table_add(&chunk->strings, span_path), request};
    return ID_IN_TABLE(&chunk->labels, &batch->label_index, labels);
}

uint32_t batch_add_tags(struct batch *batch, const struct sample_tag *tags, size_t count)
{
    struct chunk *chunk = &batch->chunk;
    uint32_t id = 0;
    for (size_t i = 0; i < count; i++) {
        struct chunk_tag tag = {.previous = id, .number = tags[i].number};
        tag.key = string_table_intern(&chunk->strings, tags[i].key);
        tag.text = string_table_intern(&chunk->strings, tags[i].text ?: "");
        tag.unit = string_table_intern(&chunk->strings, tags[i].unit ?: "");
        id = ID_IN_TABLE(&chunk->tags, &batch->tag_index, tag);
    }
    return id;
}

struct chunk_sample *batch_sample_at(struct batch *batch, struct sample_place place)
{
    return &batch->chunk.sampled.items[place.stream].samples.items[place.index];
}

void batch_add_notice(struct batch *batch, const char *notice)
{
    string_id id = string_table_intern(&batch->chunk.strings, notice);
    vector_each (known, &batch->chunk.notices)
        if (*known == id)
            return;
    vector_push(&batch->chunk.notices, id);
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

static void add_line(struct chunk *chunk, struct id_index *index, const struct source_frame *frame)
{
    struct chunk_function function = {.start_line = frame->start_line};
    function.symbol = string_table_intern(&chunk->strings, frame->symbol);
    function.file = string_table_intern(&chunk->strings, frame->file);
    uint32_t id = ID_IN_TABLE(&chunk->functions, index, function);
    vector_push(&chunk->lines, {id, frame->line});
}

/* NULL, with a notice, for a module whose file is out of reach. */
static struct symbolizer *find_symbolizer(struct batch *batch, struct module *module,
                                          struct warnings *warnings)
{
    struct symbolizer *symbolizer = module_symbolizer(module);
    if (!symbolizer) {
        AUTO_FREE char *notice = module_unreadable_notice(module);
        batch_add_notice(batch, notice);
        warnings_add(warnings, "%s", notice);
    }
    return symbolizer;
}

void batch_symbolize(struct batch *batch, struct warnings *warnings)
{
    static const char *const marker_names[] = {
        [MARKER_UNKNOWN] = FRAME_UNKNOWN,     [MARKER_TRUNCATED] = FRAME_TRUNCATED,
        [MARKER_KERNEL] = FRAME_KERNEL,       [MARKER_LOST] = FRAME_LOST,
        [MARKER_UNSAMPLED] = FRAME_UNSAMPLED,
    };
    struct chunk *chunk = &batch->chunk;
    CLEANUP(id_index_deinit) struct id_index functions = {0};
    CLEANUP(map_deinit) struct map symbolizers = {0};
    vector_each (location, &chunk->locations) {
        struct module *module = module_of(batch, location);
        if (module && !map_find(&symbolizers, location->module))
            map_insert(&symbolizers, location->module)->pointer =
                find_symbolizer(batch, module, warnings);
        struct symbolizer *symbolizer = map_pointer(&symbolizers, location->module);

        location->first_line = (uint32_t)chunk->lines.count;
        if (symbolizer) {
            struct source_frames frames = symbolizer_lookup(symbolizer, location->address);
            for (size_t i = 0; i < frames.count; i++)
                add_line(chunk, &functions, &frames.items[i]);
        } else if (module) {
            AUTO_FREE char *name =
                format_string("%s+0x%" PRIx64, path_base(module->path), location->address);
            add_line(chunk, &functions, &(struct source_frame){name, "", 0, 0});
        } else {
            add_line(chunk, &functions,
                     &(struct source_frame){marker_names[location->address % (1 << MARKER_BITS)],
                                            "", 0, 0});
            location->address >>= MARKER_BITS;
        }
        location->line_count = (uint32_t)chunk->lines.count - location->first_line;
    }
    CLEANUP(warnings_deinit) struct warnings unreadable = {0};
    map_each (entry, &symbolizers)
        if (entry->pointer)
            symbolizer_take_warnings(entry->pointer, &unreadable);
    vector_each (line, &unreadable.lines) {
        batch_add_notice(batch, *line);
        warnings_add(warnings, "%s", *line);
    }
}

void batch_destroy(struct batch *batch)
{
    if (!batch)
        return;
    vector_each (module, &batch->modules)
        module_release(*module);
    vector_free(&batch->modules);
    map_deinit(&batch->module_ids);
    id_index_deinit(&batch->location_index);
    map_deinit(&batch->stack_ids);
    id_index_deinit(&batch->thread_index);
    id_index_deinit(&batch->label_index);
    id_index_deinit(&batch->tag_index);
    chunk_deinit(&batch->chunk);
    free(batch);
}
