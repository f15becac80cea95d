/* Go's line tables and types. An input is the one segment of a file, with a table and its module's
 * data. */
#include "fuzz.h"
#include "symbols/go_type.h"

enum {
    MOST_FUNCTIONS = 64
};

/* Names point into the file, where ASan does not watch. */
static void require_in_file(const struct elf_file *file, const char *name)
{
    const uint8_t *start = (const uint8_t *)name;
    REQUIRE(!name || !*name || (start >= file->bytes.at && start + strlen(name) < file->bytes.end));
}

static void look_up(const struct go_table *table, const struct go_function *function)
{
    uint64_t end = go_table_code_end(table, function);
    require_in_file(table->file, go_table_source_file(table, function));
    require_in_file(table->file, go_table_first_inlined(table, function, 1));
    for (uint64_t step = 0; step <= 4; step++) {
        uint64_t address = function->entry + (end - function->entry) / 4 * step;
        AUTO_VECTOR source_frame_vector frames = {0};
        go_table_frame_size(table, function, address);
        go_table_lookup(table, address, &frames);
        REQUIRE(frames.count <= MAX_INLINE_DEPTH);
        vector_each (frame, &frames) {
            require_in_file(table->file, frame->symbol);
            require_in_file(table->file, frame->file);
        }
    }
}

static void read_types(const struct go_table *table, struct cursor bytes)
{
    struct go_types types;
    go_types_init(&types, table, 27, SEGMENT_ADDRESS, "runtime.g");
    for (uint64_t offset = 0; offset < cursor_left(&bytes); offset += 8) {
        struct text name = go_type_name(&types, SEGMENT_ADDRESS + offset);
        REQUIRE(name.length <= cursor_left(&bytes));
        go_type_field(&types, SEGMENT_ADDRESS + offset, "sched.sp");
        go_type_leads_to_string(&types, SEGMENT_ADDRESS + offset);
        go_type_in_itab(&types, cursor_from(bytes, offset), 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    REQUIRE(!elf_file_open(&file, binary_with(data, size)) && go_built(&file));
    struct go_table table;
    if (go_table_init(&table, &file))
        read_types(&table, cursor_over(data, size));
    struct go_function function;
    for (uint64_t i = 0; i < LESSER(table.function_count, MOST_FUNCTIONS); i++)
        if (go_table_function_at(&table, i, &function))
            look_up(&table, &function);
    return 0;
}
