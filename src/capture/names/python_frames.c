#include "capture/names/python_frames.h"

#include "capture/names/frame_kind.h"
#include "recording/chunk.h"

enum {
    UNNAMED_FUNCTION = 1,
    MOST_FUNCTIONS = 1 << 20,
    MOST_TEXT = 64 << 20,
};

struct python_names {
    /* Not the module's lock: a sample must not wait while a chunk is named. */
    pthread_mutex_t lock;
    struct string_table strings;
    VECTOR(struct chunk_function) functions;
    struct id_index index;
};

uint32_t python_module_add_function(struct module *module, const char *name, const char *file,
                                    uint32_t first_line)
{
    struct python_names *names = module->names;
    pthread_mutex_lock(&names->lock);
    uint32_t id = UNNAMED_FUNCTION;
    if (names->functions.count < MOST_FUNCTIONS && names->strings.arena.reserved < MOST_TEXT) {
        struct chunk_function function = {.start_line = first_line};
        function.symbol = string_table_intern(&names->strings, name);
        function.file = string_table_intern(&names->strings, file);
        uint64_t hash = hash_bytes(&function, sizeof function);
        id = (uint32_t)names->functions.count;
        id_index_each (candidate, &names->index, hash)
            if (memcmp(&vector_at(&names->functions, candidate.id), &function, sizeof function) ==
                0)
                id = candidate.id;
        if (id == names->functions.count) {
            id_index_add(&names->index, hash, id);
            vector_push(&names->functions, function);
        }
    }
    pthread_mutex_unlock(&names->lock);
    return id;
}

static void name_frame(struct code_frame frame, source_frame_vector *lines,
                       struct warnings *warnings)
{
    (void)warnings;
    struct python_names *names = frame.module->names;
    pthread_mutex_lock(&names->lock);
    struct chunk_function function = vector_at(&names->functions, frame.address >> 32);
    vector_push(lines, {.symbol = string_table_get(&names->strings, function.symbol),
                        .file = string_table_get(&names->strings, function.file),
                        .line = (uint32_t)frame.address,
                        .start_line = function.start_line});
    pthread_mutex_unlock(&names->lock);
}

static void destroy_names(void *state)
{
    AUTO_FREE struct python_names *names = state;
    string_table_deinit(&names->strings);
    vector_free(&names->functions);
    id_index_deinit(&names->index);
}

struct module *python_module_create(void)
{
    static const struct frame_kind kind = {.name = name_frame, .hides_addresses = true};
    struct python_names *names = must_calloc(1, sizeof *names);
    pthread_mutex_init(&names->lock, NULL);
    struct module *module = module_create_of_kind(&kind, PYTHON_MODULE_PATH, names, destroy_names);
    python_module_add_function(module, FRAME_UNCONFIRMED, "", 0);
    python_module_add_function(module, FRAME_UNKNOWN, "", 0);
    return module;
}
