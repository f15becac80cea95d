/* Each kind of frame is named by its own provider, and a module need not be an ELF file. */
#include <link.h>

#include "capture/collect/batch.h"
#include "capture/names/frame_kind.h"
#include "unit.h"

/* A kind that the product knows nothing of. A frame's address is a line of a script. */
struct script {
    const char *functions[3]; /* ten lines each */
    bool is_missing;
    int openings;
    bool was_destroyed;
};

static bool open_script(struct module *module, struct warnings *warnings)
{
    struct script *script = module->names;
    script->openings++;
    if (script->is_missing && warnings)
        warnings_add(warnings, "%s is missing", module->path);
    return !script->is_missing;
}

static void name_line(struct code_frame frame, source_frame_vector *lines,
                      struct warnings *warnings)
{
    const struct script *script = frame.module->names;
    (void)warnings;
    if (frame.address / 10 < COUNT_OF(script->functions))
        vector_push(lines, {.symbol = script->functions[frame.address / 10],
                            .file = frame.module->path,
                            .line = (uint32_t)frame.address});
}

static void destroy_script(void *script)
{
    ((struct script *)script)->was_destroyed = true;
}

static const struct frame_kind script_frames = {.open = open_script, .name = name_line};

static struct batch *named_batch(const struct code_frame *frames, size_t count,
                                 struct warnings *warnings)
{
    struct batch *batch = must_calloc(1, sizeof *batch);
    uint32_t stack = 0;
    for (size_t i = 0; i < count; i++)
        stack = batch_add_frame(batch, stack, frames[i]);
    batch_symbolize(batch, warnings);
    return batch;
}

static struct chunk_line line_at(const struct chunk *chunk, size_t index)
{
    struct chunk_location location = vector_at(&chunk->locations, index);
    return vector_at(&chunk->lines, location.first_line + location.line_count - 1);
}

static const char *name_at(const struct chunk *chunk, size_t index)
{
    return string_table_get(
        &chunk->strings, vector_at(&chunk->functions, line_at(chunk, index).function - 1).symbol);
}

TEST(one_stack_holds_frames_of_several_kinds)
{
    struct script script = {.functions = {"start", "parse", "reply"}};
    struct module *module = module_create_of_kind(&script_frames, "a.py", &script, destroy_script);
    CLEANUP(module_cache_deinit) struct module_cache cache;
    module_cache_init(&cache);
    struct module *binary =
        module_cache_get(&cache, &(struct file_identity){.path = "/proc/self/exe"}, 0, 0, 0);
    const struct code_frame frames[] = {
        truncation_frame(TRUNCATED_NO_FILE),
        {.module = binary, .address = (uintptr_t)batch_symbolize - _r_debug.r_map->l_addr},
        {.module = module, .address = 3},
        {.module = module, .address = 27},
        {.module = module, .address = 0x40},
        marker_frame(MARKER_KERNEL),
    };
    const char *const names[] = {FRAME_TRUNCATED, "batch_symbolize", "start",
                                 "reply",         "a.py+0x40",       FRAME_KERNEL};
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    struct batch *batch = named_batch(frames, COUNT_OF(frames), &warnings);
    const struct chunk *chunk = &batch->chunk;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(name_at(chunk, i), names[i]);
    assert_int_equal(vector_at(&chunk->locations, 0).address, TRUNCATED_NO_FILE);
    assert_int_equal(line_at(chunk, 3).line, 27);
    assert_string_equal(string_table_get(&chunk->strings, vector_at(&chunk->modules, 1).path),
                        "a.py");
    assert_int_equal(script.openings, 1);
    assert_int_equal(warnings.lines.count + chunk->notices.count, 0);

    module_release(module);
    assert_false(script.was_destroyed);
    batch_destroy(batch);
    assert_true(script.was_destroyed);
}

TEST(a_provider_says_why_it_has_no_names)
{
    struct script script = {.is_missing = true};
    struct module *module = module_create_of_kind(&script_frames, "b.py", &script, NULL);
    const struct code_frame frames[] = {{.module = module, .address = 1},
                                        {.module = module, .address = 2}};
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    struct batch *batch = named_batch(frames, COUNT_OF(frames), &warnings);
    const struct chunk *chunk = &batch->chunk;
    assert_string_equal(name_at(chunk, 1), "b.py+0x2");
    assert_int_equal(chunk->notices.count, 1);
    assert_string_equal(string_table_get(&chunk->strings, vector_at(&chunk->notices, 0)),
                        "b.py is missing");
    assert_string_equal(vector_at(&warnings.lines, 0), "b.py is missing");
    batch_destroy(batch);
    module_release(module);
}

RUN_TESTS(cmocka_unit_test(one_stack_holds_frames_of_several_kinds),
          cmocka_unit_test(a_provider_says_why_it_has_no_names))
