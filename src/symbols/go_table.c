#include "symbols/go_table.h"

/* The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime. */
#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    FLAG_ASSEMBLY = 4,
    BUILD_INFO_FLAGS = 15,
    BUILD_INFO_IS_INLINE = 2,
    BUILD_INFO_HEADER_SIZE = 32,
    INLINE_INDEX_TABLE = 2,
    INLINE_TREE_DATA = 3,
    HEADER_SIZE = 72,
    /* Words of the module's description. */
    MODULE_NAMES_LENGTH = 2,
    MODULE_TEXT = 22,
    MODULE_TYPES_BEFORE_FUNCTION_DATA = 3,
    MODULE_FUNCTION_DATA_1_18 = 38,
    MODULE_FUNCTION_DATA_1_20 = 40,
};

bool go_built(const struct elf_file *file)
{
    GElf_Shdr header;
    return elf_file_section(file, ".go.buildinfo", &header) ||
           elf_file_section(file, ".note.go.buildid", &header) ||
           elf_file_section(file, ".gopclntab", &header);
}

struct text go_release(const struct elf_file *file)
{
    GElf_Shdr header;
    if (!elf_file_section(file, ".go.buildinfo", &header))
        return TEXT("");
    struct cursor flags = cursor_from(elf_file_at(file, header.sh_addr), BUILD_INFO_FLAGS);
    struct cursor strings = cursor_from(elf_file_at(file, header.sh_addr), BUILD_INFO_HEADER_SIZE);
    return cursor_u8(&flags) & BUILD_INFO_IS_INLINE ? cursor_text(cursor_sized(&strings))
                                                    : TEXT("");
}

static bool read_header(struct go_table *table, struct cursor whole, uint64_t address)
{
    (void)address;
    struct cursor header = whole;
    uint32_t magic = cursor_u32(&header);
    if ((magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || cursor_u16(&header) != 0)
        return false;
    table->has_start_lines = magic == MAGIC_GO_1_20;
    table->instruction_unit = cursor_u8(&header);
    if (cursor_u8(&header) != sizeof(uint64_t))
        return false;
    table->function_count = cursor_u64(&header);
    cursor_take(&header, 16); /* the file count, and a text address that Go 1.26 leaves empty */
    table->names = cursor_from(whole, cursor_u64(&header));
    table->unit_files = cursor_from(whole, cursor_u64(&header));
    table->file_names = cursor_from(whole, cursor_u64(&header));
    table->value_tables = cursor_from(whole, cursor_u64(&header));
    table->functions = cursor_from(whole, cursor_u64(&header));
    return !header.failed && table->names.at >= whole.at + HEADER_SIZE &&
           table->unit_files.at > table->names.at && table->function_count > 0 &&
           table->function_count < cursor_left(&table->functions) / 8;
}

/* Offers each aligned address of the file's data until one is accepted, last segment first. */
static bool scan_data(struct go_table *table,
                      bool (*accept)(struct go_table *, struct cursor, uint64_t))
{
    for (size_t i = table->file->segments.count; i--;) {
        uint64_t address = (table->file->segments.items[i].start + 7) & ~UINT64_C(7);
        for (struct cursor data = elf_file_at(table->file, address); !data.failed;
             cursor_take(&data, 8), address += 8)
            if (accept(table, data, address))
                return true;
    }
    return false;
}

static bool find_header(struct go_table *table)
{
    GElf_Shdr section;
    if (elf_file_section(table->file, ".gopclntab", &section) ||
        elf_file_section(table->file, ".data.rel.ro.gopclntab", &section))
        return read_header(table, elf_file_at(table->file, section.sh_addr), section.sh_addr);
    /* An external linker merges the table into another section. */
    return scan_data(table, read_header);
}

/*
 * The module's description starts with a pointer to the header, then the names as a slice. The
 * slice's lengths are tested first, because some linkers leave the pointers to the loader.
 */
static bool read_module(struct go_table *table, struct cursor module, uint64_t address)
{
    const struct elf_file *file = table->file;
    struct cursor lengths = cursor_from(module, sizeof(uint64_t) * MODULE_NAMES_LENGTH);
    uint64_t length = cursor_u64(&lengths);
    uint64_t room = (uint64_t)(table->unit_files.at - table->names.at);
    if (!length || length != cursor_u64(&lengths) || length > room || room - length >= 64 ||
        elf_file_at(file, elf_file_pointer_at(file, address + 8)).at != table->names.at)
        return false;
    uint64_t data_word =
        table->has_start_lines ? MODULE_FUNCTION_DATA_1_20 : MODULE_FUNCTION_DATA_1_18;
    table->text_start = elf_file_pointer_at(file, address + sizeof(uint64_t) * MODULE_TEXT);
    table->function_data = elf_file_pointer_at(file, address + sizeof(uint64_t) * data_word);
    table->types = elf_file_pointer_at(
        file, address + sizeof(uint64_t) * (data_word - MODULE_TYPES_BEFORE_FUNCTION_DATA));
    return table->text_start != 0;
}

bool go_table_init(struct go_table *table, const struct elf_file *file)
{
    *table = (struct go_table){.file = file};
    if (go_built(file) && find_header(table) && scan_data(table, read_module))
        return true;
    *table = (struct go_table){0};
    return false;
}

static uint32_t u32_at(struct cursor cursor, uint64_t index)
{
    cursor_take(&cursor, index * 4);
    uint32_t value = cursor_u32(&cursor);
    return cursor.failed ? UINT32_MAX : value;
}

static const char *string_at(struct cursor strings, uint32_t offset)
{
    cursor_take(&strings, offset);
    return cursor_string(&strings);
}

static bool read_function(const struct go_table *table, uint32_t offset,
                          struct go_function *function)
{
    struct cursor fields = cursor_from(table->functions, offset);
    function->entry = table->text_start + cursor_u32(&fields);
    function->name = string_at(table->names, cursor_u32(&fields));
    function->arguments_size = cursor_u32(&fields);
    function->defer_return = cursor_u32(&fields);
    function->frame_sizes = cursor_u32(&fields);
    function->files = cursor_u32(&fields);
    function->lines = cursor_u32(&fields);
    uint64_t table_count = cursor_u32(&fields);
    function->unit = cursor_u32(&fields);
    function->start_line = table->has_start_lines ? cursor_u32(&fields) : 0;
    function->special_id = cursor_u8(&fields);
    uint8_t flags = cursor_u8(&fields);
    function->is_assembly = flags & FLAG_ASSEMBLY;
    function->is_outermost = flags & FLAG_TOP_FRAME;
    function->switches_stack = flags & FLAG_WRITES_SP;
    cursor_u8(&fields);
    uint8_t data_count = cursor_u8(&fields);
    function->inline_indexes =
        table_count > INLINE_INDEX_TABLE ? u32_at(fields, INLINE_INDEX_TABLE) : 0;
    function->inline_tree =
        data_count > INLINE_TREE_DATA ? u32_at(fields, table_count + INLINE_TREE_DATA) : UINT32_MAX;
    return !fields.failed && *function->name;
}

bool go_table_function_at(const struct go_table *table, uint64_t index,
                          struct go_function *function)
{
    function->end = table->text_start + u32_at(table->functions, 2 * index + 2);
    return index < table->function_count &&
           read_function(table, u32_at(table->functions, 2 * index + 1), function);
}

bool go_table_function(const struct go_table *table, uint64_t address, struct go_function *function)
{
    if (!table->file || address < table->text_start)
        return false;
    /* Pairs of an entry and a description's offset, then the end of the last function. */
    uint64_t offset = address - table->text_start;
    uint64_t low = 0;
    for (uint64_t high = table->function_count + 1; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (u32_at(table->functions, 2 * middle) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && go_table_function_at(table, low - 1, function);
}

/* A value table is a run of (change of value, length of code) pairs from the function's entry. */
struct value_run {
    struct cursor steps;
    uint64_t end;
    uint32_t value;
    bool has_begun;
};

static struct value_run first_run(const struct go_table *table, const struct go_function *function,
                                  uint32_t table_offset)
{
    return (struct value_run){table_offset ? cursor_from(table->value_tables, table_offset)
                                           : cursor_over(NULL, 0),
                              function->entry, UINT32_MAX};
}

static bool next_run(const struct go_table *table, struct value_run *run)
{
    int64_t change = cursor_zigzag(&run->steps);
    if (!change && run->has_begun)
        return false;
    run->value += (uint32_t)change;
    run->end += cursor_varint(&run->steps) * table->instruction_unit;
    run->has_begun = true;
    return !run->steps.failed;
}

static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t table_offset, uint64_t address)
{
    for (struct value_run run = first_run(table, function, table_offset); next_run(table, &run);)
        if (address < run.end)
            return (int32_t)run.value;
    return -1;
}

uint64_t go_table_code_end(const struct go_table *table, const struct go_function *function)
{
    struct value_run run = first_run(table, function, function->frame_sizes);
    while (next_run(table, &run))
        continue;
    return run.end >= function->entry && run.end < function->end ? run.end : function->end;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address)
{
    return value_at(table, function, function->frame_sizes, address);
}

static struct source_frame frame_at(const struct go_table *table,
                                    const struct go_function *function, uint64_t address)
{
    struct source_frame frame = {function->name, "", 0, function->start_line};
    int32_t file = value_at(table, function, function->files, address);
    int32_t line = value_at(table, function, function->lines, address);
    if (file >= 0 && line >= 0) {
        uint32_t name = u32_at(table->unit_files, (uint64_t)function->unit + (uint32_t)file);
        frame.file = string_at(table->file_names, name);
        frame.line = (uint32_t)line;
    }
    return frame;
}

const char *go_table_source_file(const struct go_table *table, const struct go_function *function)
{
    return frame_at(table, function, function->entry).file;
}

struct inlined_call {
    const char *name; /* empty if there is no such call */
    uint64_t site;
    uint32_t start_line;
    uint8_t special_id;
};

static struct inlined_call inlined_at(const struct go_table *table,
                                      const struct go_function *function, uint64_t address)
{
    int32_t index = function->inline_tree == UINT32_MAX
                        ? -1
                        : value_at(table, function, function->inline_indexes, address);
    if (index < 0)
        return (struct inlined_call){""};
    struct cursor fields =
        cursor_from(elf_file_at(table->file, table->function_data + function->inline_tree),
                    (uint64_t)index * (table->has_start_lines ? 16 : 20));
    struct inlined_call call;
    cursor_take(&fields, table->has_start_lines ? 0 : 2);
    call.special_id = cursor_u8(&fields);
    cursor_take(&fields, table->has_start_lines ? 3 : 9);
    call.name = string_at(table->names, cursor_u32(&fields));
    call.site = function->entry + cursor_u32(&fields);
    call.start_line = table->has_start_lines ? cursor_u32(&fields) : 0;
    return fields.failed ? (struct inlined_call){""} : call;
}

const char *go_table_first_inlined(const struct go_table *table, const struct go_function *function,
                                   uint8_t passed_id)
{
    const char *outermost = NULL;
    for (struct value_run run = first_run(table, function, function->inline_indexes);
         !outermost && next_run(table, &run);) {
        struct inlined_call call = inlined_at(table, function, run.end - 1);
        for (int depth = 1; *call.name && depth < MAX_INLINE_DEPTH; depth++) {
            outermost = call.special_id == passed_id ? outermost : call.name;
            call = inlined_at(table, function, call.site);
        }
    }
    return outermost;
}

void go_table_lookup(const struct go_table *table, uint64_t address, source_frame_vector *frames)
{
    struct go_function function;
    if (!go_table_function(table, address, &function))
        return;
    for (int depth = 1; depth < MAX_INLINE_DEPTH; depth++) {
        struct inlined_call call = inlined_at(table, &function, address);
        if (!*call.name)
            break;
        struct source_frame frame = frame_at(table, &function, address);
        frame.symbol = call.name;
        frame.start_line = call.start_line;
        vector_push(frames, frame);
        address = call.site;
    }
    vector_push(frames, frame_at(table, &function, address));
}
