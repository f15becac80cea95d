/* Go's line tables and types. An input is the one segment of a file, with a table and its module's
 * data. */
#include <elf.h>

#include "fuzz.h"
#include "symbols/go_type.h"

#define SECTION_NAMES "\0.note.go.buildid"

enum {
    ADDRESS = 0x10000,
    MOST_FUNCTIONS = 64
};

static void write_elf(struct buffer *file, const uint8_t *data, size_t size)
{
    struct headers {
        Elf64_Ehdr file;
        Elf64_Phdr segment;
        Elf64_Shdr sections[2];
        char names[24];
    };
    const struct headers headers = {
        .file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 ET_EXEC,
                 EM_X86_64,
                 EV_CURRENT,
                 .e_phoff = offsetof(struct headers, segment),
                 .e_shoff = offsetof(struct headers, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 sizeof(Elf64_Phdr),
                 1,
                 sizeof(Elf64_Shdr),
                 2,
                 1},
        .segment = {PT_LOAD, PF_R | PF_X, sizeof headers, ADDRESS, ADDRESS, size, size},
        .sections[1] = {1, SHT_STRTAB, .sh_offset = offsetof(struct headers, names),
                        sizeof SECTION_NAMES},
        .names = SECTION_NAMES,
    };
    buffer_add(file, &headers, sizeof headers);
    buffer_add(file, data, size);
}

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
    go_types_init(&types, table, 27, ADDRESS, "runtime.g");
    for (uint64_t offset = 0; offset < cursor_left(&bytes); offset += 8) {
        struct text name = go_type_name(&types, ADDRESS + offset);
        REQUIRE(name.length <= cursor_left(&bytes));
        go_type_field(&types, ADDRESS + offset, "sched.sp");
        go_type_leads_to_string(&types, ADDRESS + offset);
        go_type_in_itab(&types, cursor_from(bytes, offset), 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer bytes = {0};
    write_elf(&bytes, data, size);
    CLEANUP(elf_file_deinit) struct elf_file file;
    REQUIRE(!elf_file_open(&file, file_with(buffer_text(&bytes))) && go_built(&file));
    struct go_table table;
    if (go_table_init(&table, &file))
        read_types(&table, cursor_over(data, size));
    struct go_function function;
    for (uint64_t i = 0; i < LESSER(table.function_count, MOST_FUNCTIONS); i++)
        if (go_table_function_at(&table, i, &function))
            look_up(&table, &function);
    return 0;
}
