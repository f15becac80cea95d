#include "symbols/symbolizer.h"

#include <inttypes.h>

#include "base/debug_log.h"
#include "base/map.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_index.h"
#include "symbols/go_table.h"
#include "symbols/symbol_table.h"

struct symbolizer {
    char *path;
    struct elf_file file;
    struct go_table go;
    bool may_download;
    struct warnings warnings;
    /* Loaded for the first address that is not Go code. */
    bool native_loaded;
    struct elf_file debug_file;
    struct symbol_table symbols;
    range_vector function_bounds;
    struct dwarf_index *dwarf;
    bool variables_loaded;
    struct symbol_table variables;

    struct map results; /* address to struct source_frames */
    struct arena arena;
};

struct error *symbolizer_create(int descriptor, const char *path, struct symbolizer **result)
{
    struct elf_file file;
    struct error *error = elf_file_init(&file, descriptor);
    if (error) {
        elf_file_deinit(&file);
        return error;
    }
    struct symbolizer *symbolizer = must_malloc(sizeof *symbolizer);
    *symbolizer =
        (struct symbolizer){.path = copy_string(path), .file = file, .debug_file.descriptor = -1};
    go_table_init(&symbolizer->go, &symbolizer->file);
    *result = symbolizer;
    return NULL;
}

void symbolizer_allow_downloads(struct symbolizer *symbolizer)
{
    symbolizer->may_download = true;
}

void symbolizer_take_warnings(struct symbolizer *symbolizer, struct warnings *warnings)
{
    vector_each (line, &symbolizer->warnings.lines)
        warnings_add(warnings, "%s", *line);
    warnings_deinit(&symbolizer->warnings);
}

const struct elf_file *symbolizer_file(const struct symbolizer *symbolizer)
{
    return &symbolizer->file;
}

static void load_native(struct symbolizer *symbolizer)
{
    struct debug_search search = {.path = symbolizer->path,
                                  .may_download = symbolizer->may_download,
                                  .warnings = &symbolizer->warnings};
    symbolizer->dwarf = dwarf_index_open(&symbolizer->file, &search);
    symbol_table_add_file(&symbolizer->symbols, &symbolizer->file);
    if (!symbolizer->dwarf &&
        debug_file_find(&symbolizer->debug_file, &symbolizer->file, &search)) {
        symbolizer->dwarf = dwarf_index_open(&symbolizer->debug_file, &search);
        symbol_table_add_file(&symbolizer->symbols, &symbolizer->debug_file);
    }
    symbol_table_add_import_stubs(&symbolizer->symbols, &symbolizer->file);
    symbol_table_sort(&symbolizer->symbols);
    function_bounds_read(&symbolizer->file, &symbolizer->function_bounds);
    symbolizer->native_loaded = true;
    DEBUG_LOG(DEBUG_SYMBOLS, "%s: %zu symbols, %zu unwind entries, %s%s", symbolizer->path,
              symbolizer->symbols.symbols.count, symbolizer->function_bounds.count,
              symbolizer->dwarf ? "DWARF" : "no DWARF",
              symbolizer->debug_file.elf ? ", with a debug file" : "");
}

static void lookup_native(struct symbolizer *symbolizer, uint64_t address,
                          source_frame_vector *frames)
{
    if (!symbolizer->native_loaded)
        load_native(symbolizer);
    if (symbolizer->dwarf)
        dwarf_index_lookup(symbolizer->dwarf, address, frames);
    if (!frames->count)
        vector_push(frames, {.symbol = "", .file = "", .line = 0, .start_line = 0});

    const struct address_range *bounds = vector_find_range(&symbolizer->function_bounds, address);
    uint64_t entry = bounds ? bounds->start : address;
    const struct symbol *symbol = symbol_table_covering(&symbolizer->symbols, address);
    if (!symbol)
        symbol = symbol_table_starting_at(&symbolizer->symbols, address);
    if (!symbol) {
        symbol = symbol_table_starting_at(&symbolizer->symbols, entry);
        if (symbol && symbol->end != symbol->start)
            symbol = NULL; /* it has a size, and ends before the address */
    }
    if (symbol)
        vector_last(frames).symbol = arena_strndup(&symbolizer->arena, symbol->name,
                                                   length_without_clone_suffix(symbol->name));
    vector_each (frame, frames)
        if (!*frame->symbol)
            frame->symbol = arena_printf(&symbolizer->arena, "%s+0x%" PRIx64,
                                         path_base(symbolizer->path), entry);
}

struct source_frames symbolizer_lookup(struct symbolizer *symbolizer, uint64_t address)
{
    const struct source_frames *known = map_pointer(&symbolizer->results, address);
    if (known)
        return *known;
    AUTO_VECTOR source_frame_vector frames = {0};
    go_table_lookup(&symbolizer->go, address, &frames);
    if (!frames.count)
        lookup_native(symbolizer, address, &frames);
    struct source_frames result = {
        .items = arena_copy(&symbolizer->arena, frames.items, frames.count * sizeof *frames.items),
        .count = frames.count,
    };
    map_insert(&symbolizer->results, address)->pointer =
        arena_copy(&symbolizer->arena, &result, sizeof result);
    return result;
}

/* gcc numbers a function's static variables: "lock.0". */
static size_t length_without_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    bool is_numbered = dot && dot > name && !dot[1 + strspn(dot + 1, "0123456789")];
    return is_numbered ? (size_t)(dot - name) : strlen(name);
}

char *symbolizer_name_variable(struct symbolizer *symbolizer, uint64_t address, size_t size)
{
    if (!symbolizer->native_loaded)
        load_native(symbolizer);
    if (!symbolizer->variables_loaded) {
        symbol_table_add_variables(&symbolizer->variables, &symbolizer->file);
        symbol_table_add_variables(&symbolizer->variables, &symbolizer->debug_file);
        symbol_table_sort(&symbolizer->variables);
        symbolizer->variables_loaded = true;
    }
    const struct symbol *symbol = symbol_table_covering(&symbolizer->variables, address);
    if (!symbol)
        return NULL;
    AUTO_FREE char *demangled = demangle(symbol->name, DEMANGLE_SHORT);
    struct text name = demangled ? text_of(demangled)
                                 : (struct text){symbol->name, length_without_number(symbol->name)};
    return address == symbol->start || symbol->end - symbol->start <= size
               ? copy_prefix(name.start, name.length)
               : format_string("%.*s+0x%" PRIx64, TEXT_ARGS(name), address - symbol->start);
}

bool symbolizer_covers(const struct symbolizer *symbolizer, uint64_t address)
{
    vector_each (segment, &symbolizer->file.segments)
        if (segment->executable && address >= segment->start && address < segment->memory_end)
            return true;
    return false;
}

struct address_range symbolizer_function_range(struct symbolizer *symbolizer, uint64_t address)
{
    struct go_function function;
    if (go_table_function(&symbolizer->go, address, &function))
        return (struct address_range){.start = function.entry, .end = function.end};
    if (!symbolizer->native_loaded)
        load_native(symbolizer);
    const struct symbol *symbol = symbol_table_covering(&symbolizer->symbols, address);
    if (symbol)
        return (struct address_range){.start = symbol->start, .end = symbol->end};
    const struct address_range *bounds = vector_find_range(&symbolizer->function_bounds, address);
    return bounds ? *bounds : (struct address_range){0};
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    map_deinit(&symbolizer->results);
    arena_deinit(&symbolizer->arena);
    dwarf_index_destroy(symbolizer->dwarf);
    vector_free(&symbolizer->function_bounds);
    symbol_table_deinit(&symbolizer->symbols);
    symbol_table_deinit(&symbolizer->variables);
    elf_file_deinit(&symbolizer->debug_file);
    elf_file_deinit(&symbolizer->file);
    warnings_deinit(&symbolizer->warnings);
    free(symbolizer->path);
    free(symbolizer);
}
