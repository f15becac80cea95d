#include "recording/caller_stacks.h"

#include "base/file.h"
#include "symbols/demangle.h"

/* A small file could otherwise repeat one long name through millions of inlined frames. */
enum {
    MAX_TEXT_SIZE = 32 << 20
};

#define COPY_TABLE(to, from) \
    ({ \
        vector_append(to, (from)->items, (from)->count); \
        (from)->count *vector_item_size(from); \
    })

size_t caller_stacks_init(struct caller_stacks *callers, const struct chunk *chunk)
{
    size_t size = COPY_TABLE(&callers->functions, &chunk->functions);
    size += COPY_TABLE(&callers->lines, &chunk->lines);
    size += COPY_TABLE(&callers->locations, &chunk->locations);
    return size + COPY_TABLE(&callers->stacks, &chunk->stacks);
}

static const char *shown_name(struct caller_stacks *callers, const struct string_table *strings,
                              string_id symbol)
{
    struct map_entry *entry = map_insert(&callers->shown_names, symbol);
    if (!entry->pointer)
        entry->pointer = shown_name_of(string_table_get(strings, symbol));
    return entry->pointer;
}

static void write_line(struct caller_stacks *callers, const struct string_table *strings,
                       const struct chunk_location *location, uint32_t index, struct buffer *text)
{
    struct chunk_line line = vector_at(&callers->lines, location->first_line + index);
    struct chunk_function function = vector_at(&callers->functions, line.function - 1);
    buffer_add_string(text, location->module ? shown_name(callers, strings, function.symbol)
                                             : string_table_get(strings, function.symbol));
    if (line.line)
        buffer_printf(text, " (%s:%u)", path_base(string_table_get(strings, function.file)),
                      line.line);
}

bool caller_stacks_write(struct caller_stacks *callers, const struct string_table *strings,
                         uint64_t stack, uint64_t depth, struct buffer *text)
{
    if (stack > callers->stacks.count)
        return false;
    text->count = 0;
    uint64_t most = depth ?: UINT64_MAX;
    for (uint64_t written = 0; stack && written < most;) {
        struct chunk_stack frame = vector_at(&callers->stacks, stack - 1);
        const struct chunk_location *location = &vector_at(&callers->locations, frame.location - 1);
        for (uint32_t i = 0; i < location->line_count && written < most; i++) {
            if (written++)
                buffer_add_char(text, '\n');
            write_line(callers, strings, location, i, text);
            if (text->count > MAX_TEXT_SIZE)
                return false;
        }
        stack = frame.caller;
    }
    return true;
}

void caller_stacks_deinit(struct caller_stacks *callers)
{
    vector_free(&callers->functions);
    vector_free(&callers->lines);
    vector_free(&callers->locations);
    vector_free(&callers->stacks);
    map_each (entry, &callers->shown_names)
        free(entry->pointer);
    map_deinit(&callers->shown_names);
}
