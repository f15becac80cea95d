#include "capture/names/locations.h"

#include <inttypes.h>

#include "capture/names/frame_kind.h"
#include "capture/names/marker_frames.h"

struct naming {
    struct chunk *chunk;
    struct id_index functions;
    VECTOR(struct opening {
        const struct module *module;
        const struct frame_kind *kind;
        bool succeeded;
    }) openings;
    struct id_index opening_index;
    source_frame_vector lines;
};

static const struct frame_kind *kind_of(struct code_frame frame)
{
    struct go_function function;
    if (!frame.module)
        return &marker_frames;
    if (frame.module->kind)
        return frame.module->kind;
    const struct go_table *go = &frame.module->rules.go;
    return go->file && go_table_function(go, frame.address, &function) ? &go_frames
                                                                       : &native_frames;
}

static bool open_once(struct naming *naming, const struct frame_kind *kind, struct module *module,
                      struct warnings *warnings)
{
    uint64_t hash = hash_u64((uintptr_t)module);
    id_index_each (candidate, &naming->opening_index, hash) {
        const struct opening *known = &vector_at(&naming->openings, candidate.id);
        if (known->module == module && known->kind == kind)
            return known->succeeded;
    }
    bool succeeded = !kind->open || kind->open(module, warnings);
    id_index_add(&naming->opening_index, hash, naming->openings.count);
    vector_push(&naming->openings, {.module = module, .kind = kind, .succeeded = succeeded});
    return succeeded;
}

static uint32_t add_function(struct naming *naming, const struct source_frame *line)
{
    struct chunk *chunk = naming->chunk;
    struct chunk_function function = {.start_line = line->start_line};
    function.symbol = string_table_intern(&chunk->strings, line->symbol);
    function.file = string_table_intern(&chunk->strings, line->file);
    uint64_t hash = hash_bytes(&function, sizeof function);
    id_index_each (candidate, &naming->functions, hash)
        if (memcmp(&chunk->functions.items[candidate.id], &function, sizeof function) == 0)
            return candidate.id + 1;
    id_index_add(&naming->functions, hash, chunk->functions.count);
    vector_push(&chunk->functions, function);
    return (uint32_t)chunk->functions.count;
}

static void add_lines(struct naming *naming, struct code_frame frame, struct warnings *warnings)
{
    const struct frame_kind *kind = kind_of(frame);
    naming->lines.count = 0;
    if (open_once(naming, kind, frame.module, warnings))
        kind->name(frame, &naming->lines, warnings);
    AUTO_FREE char *stand_in = NULL;
    if (!naming->lines.count && frame.module) {
        stand_in = format_string("%s+0x%" PRIx64, path_base(frame.module->path), frame.address);
        vector_push(&naming->lines, {.symbol = stand_in, .file = ""});
    }
    vector_each (line, &naming->lines)
        vector_push(&naming->chunk->lines,
                    {.function = add_function(naming, line), .line = line->line});
}

void locations_name(struct chunk *chunk, struct module *const *modules, struct warnings *warnings)
{
    struct naming naming = {.chunk = chunk};
    vector_each (location, &chunk->locations) {
        struct module *module = location->module ? modules[location->module - 1] : NULL;
        CLEANUP(warnings_deinit) struct warnings found = {0};
        location->first_line = (uint32_t)chunk->lines.count;
        if (module)
            pthread_mutex_lock(&module->names_lock);
        add_lines(&naming, (struct code_frame){.module = module, .address = location->address},
                  warnings ? &found : NULL);
        if (module)
            pthread_mutex_unlock(&module->names_lock);
        else
            location->address >>= MARKER_BITS;
        if (module && module->kind && module->kind->hides_addresses) {
            const char *symbol = naming.lines.items->symbol;
            location->address = hash_bytes(symbol, strlen(symbol)) >> 32;
        }
        location->line_count = (uint32_t)chunk->lines.count - location->first_line;
        vector_each (line, &found.lines) {
            chunk_add_notice(chunk, *line);
            warnings_add(warnings, "%s", *line);
        }
    }
    id_index_deinit(&naming.functions);
    vector_free(&naming.openings);
    id_index_deinit(&naming.opening_index);
    vector_free(&naming.lines);
}
