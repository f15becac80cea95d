/* Names a binary's code from its symbols and DWARF, which the first frame has to load. */
#include <inttypes.h>

#include "capture/names/frame_kind.h"
#include "recording/chunk.h"
#include "symbols/python_methods.h"
#include "symbols/symbolizer.h"

struct native_names {
    struct symbolizer *symbolizer; /* or NULL */
    bool reads_copy;               /* the file has changed, so it reads the module's copy */
    bool knows_methods;
    struct python_methods methods;
};

static void destroy_names(void *names)
{
    symbolizer_destroy(((struct native_names *)names)->symbolizer);
    python_methods_deinit(&((struct native_names *)names)->methods);
    free(names);
}

static bool has_symbolizer(struct module *module)
{
    if (!module->readable || elf_file_was_overwritten(&module->file))
        return false;
    if (!module->names) {
        module->names = must_calloc(1, sizeof(struct native_names));
        module->destroy_names = destroy_names;
    }
    struct native_names *names = module->names;
    if (!names->reads_copy && elf_file_has_changed(&module->file)) {
        symbolizer_destroy(TAKE(names->symbolizer));
        names->reads_copy = true;
    }
    if (!names->symbolizer)
        error_free(
            symbolizer_create(elf_file_reopen(&module->file), module->path, &names->symbolizer));
    return names->symbolizer;
}

static bool open_binary(struct module *module, struct warnings *warnings)
{
    bool is_open = has_symbolizer(module);
    if (!is_open)
        warn_of_unreadable(module, warnings);
    return is_open;
}

static const char *find_python_method(struct code_frame frame)
{
    const struct module *module = frame.module;
    struct native_names *names = module->names;
    const char *base = path_base(module->path);
    if (!names->knows_methods &&
        (module->python.runtime.address || strstr(base, ".cpython-3") || strstr(base, ".abi3."))) {
        CLEANUP(elf_file_deinit) struct elf_file file;
        struct error *error = module_open_again(module, &file);
        if (!error)
            python_methods_read(&names->methods, &file);
        error_free(error);
    }
    names->knows_methods = true;
    return names->methods.by_address.count
               ? python_methods_find(&names->methods,
                                     function_bounds_find(&module->file, frame.address).start)
               : NULL;
}

static void name_from_binary(struct code_frame frame, source_frame_vector *lines,
                             struct warnings *warnings)
{
    /* Since this thread opened it, another may have failed to replace it. */
    struct symbolizer *symbolizer = ((struct native_names *)frame.module->names)->symbolizer;
    if (!symbolizer)
        return;
    struct source_frames found = symbolizer_lookup(symbolizer, frame.address);
    vector_append(lines, found.items, found.count);
    const char *method = find_python_method(frame);
    if (method)
        vector_push(lines, {.symbol = method, .file = PYTHON_BUILT_IN_FILE});
    if (warnings)
        symbolizer_take_warnings(symbolizer, warnings);
}

const struct frame_kind native_frames = {.open = open_binary, .name = name_from_binary};

char *module_name_variable(struct module *module, uint64_t address, size_t size)
{
    pthread_mutex_lock(&module->names_lock);
    char *name = has_symbolizer(module)
                     ? symbolizer_name_variable(((struct native_names *)module->names)->symbolizer,
                                                address, size)
                     : NULL;
    pthread_mutex_unlock(&module->names_lock);
    return name ?: format_string("%s+0x%" PRIx64, path_base(module->path), address);
}
