/*
 * The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime. They are
 * private, and the magic number does not change each time that they do: Go 1.27 moved fields of
 * moduledata and kept it. Read by the wrong layout, a table still yields names, of other functions.
 *
 * So neither the magic nor the release is trusted. The table says many things twice, and is used
 * only if they agree: see `go_table_init`. A field that moves is found by trying each word of
 * moduledata until the data that it leads to make sense.
 */
#include "symbols/go_table.h"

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
    MODULE_LOWEST_PC = 20,
    MODULE_HIGHEST_PC = 21,
    MODULE_TEXT = 22,
    CHECKED_FUNCTIONS = 64,
    RECORD_ALIGNMENT = 8,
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
    table->module = address;
    table->text_start = go_table_module_word(table, MODULE_TEXT);
    return table->text_start != 0;
}

uint64_t go_table_module_word(const struct go_table *table, uint64_t index)
{
    return elf_file_pointer_at(table->file, table->module + sizeof(uint64_t) * index);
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

/* Empty unless a name starts there. */
static const char *name_at(const struct go_table *table, uint32_t offset)
{
    bool is_start = offset < (uint64_t)(table->unit_files.at - table->names.at) &&
                    (!offset || !table->names.at[offset - 1]);
    return is_start ? string_at(table->names, offset) : "";
}

static bool read_function(const struct go_table *table, uint32_t offset,
                          struct go_function *function)
{
    struct cursor fields = cursor_from(table->functions, offset);
    function->entry = table->text_start + cursor_u32(&fields);
    function->name = name_at(table, cursor_u32(&fields));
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
    cursor_take(&fields, (table_count + data_count) * sizeof(uint32_t));
    function->record_size =
        (uint32_t)(cursor_left(&table->functions) - cursor_left(&fields)) - offset;
    return !fields.failed && *function->name;
}

bool go_table_function_at(const struct go_table *table, uint64_t index,
                          struct go_function *function)
{
    function->end = table->text_start + u32_at(table->functions, 2 * index + 2);
    return index < table->function_count &&
           read_function(table, u32_at(table->functions, 2 * index + 1), function) &&
           function->entry == table->text_start + u32_at(table->functions, 2 * index);
}

bool go_table_function_named(const struct go_table *table, const char *name,
                             struct go_function *function)
{
    for (uint64_t index = 0; index < table->function_count; index++)
        if (go_table_function_at(table, index, function) && strcmp(function->name, name) == 0)
            return true;
    return false;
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
    return (struct value_run){.steps = table_offset ? cursor_from(table->value_tables, table_offset)
                                                    : cursor_over(NULL, 0),
                              .end = function->entry,
                              .value = UINT32_MAX};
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

static uint64_t end_of_runs(const struct go_table *table, const struct go_function *function,
                            uint32_t table_offset)
{
    struct value_run run = first_run(table, function, table_offset);
    while (next_run(table, &run))
        continue;
    return run.end;
}

uint64_t go_table_code_end(const struct go_table *table, const struct go_function *function)
{
    uint64_t end = end_of_runs(table, function, function->frame_sizes);
    return end >= function->entry && end < function->end ? end : function->end;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address)
{
    return value_at(table, function, function->frame_sizes, address);
}

static struct source_frame frame_at(const struct go_table *table,
                                    const struct go_function *function, uint64_t address)
{
    struct source_frame frame = {
        .symbol = function->name, .file = "", .line = 0, .start_line = function->start_line};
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
        return (struct inlined_call){.name = ""};
    struct cursor fields =
        cursor_from(elf_file_at(table->file, table->function_data + function->inline_tree),
                    (uint64_t)index * (table->has_start_lines ? 16 : 20));
    struct inlined_call call;
    cursor_take(&fields, table->has_start_lines ? 0 : 2);
    call.special_id = cursor_u8(&fields);
    cursor_take(&fields, table->has_start_lines ? 3 : 9);
    call.name = name_at(table, cursor_u32(&fields));
    call.site = function->entry + cursor_u32(&fields);
    call.start_line = table->has_start_lines ? cursor_u32(&fields) : 0;
    return fields.failed ? (struct inlined_call){.name = ""} : call;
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

static bool is_wrapper(const struct go_table *table, uint8_t special_id)
{
    return special_id && special_id == table->wrapper_id;
}

bool go_table_is_wrapping(const struct go_table *table, const struct go_function *function,
                          uint64_t address)
{
    if (!is_wrapper(table, function->special_id))
        return false;
    struct inlined_call call = inlined_at(table, function, address);
    for (int depth = 1; *call.name && depth < MAX_INLINE_DEPTH; depth++) {
        if (!is_wrapper(table, call.special_id))
            return false;
        call = inlined_at(table, function, call.site);
    }
    return true;
}

void go_table_lookup(const struct go_table *table, uint64_t address, source_frame_vector *frames)
{
    struct go_function function;
    if (!go_table_function(table, address, &function))
        return;
    size_t first = frames->count;
    for (int depth = 1; depth < MAX_INLINE_DEPTH; depth++) {
        struct inlined_call call = inlined_at(table, &function, address);
        if (!*call.name)
            break;
        struct source_frame frame = frame_at(table, &function, address);
        frame.symbol = call.name;
        frame.start_line = call.start_line;
        if (!is_wrapper(table, call.special_id))
            vector_push(frames, frame);
        address = call.site;
    }
    if (frames->count == first || !is_wrapper(table, function.special_id))
        vector_push(frames, frame_at(table, &function, address));
}

/* The runtime makes the same test when it starts. */
static bool text_bounds_agree(const struct go_table *table)
{
    return go_table_module_word(table, MODULE_LOWEST_PC) ==
               table->text_start + u32_at(table->functions, 0) &&
           go_table_module_word(table, MODULE_HIGHEST_PC) ==
               table->text_start + u32_at(table->functions, 2 * table->function_count);
}

/* A record ends where the next begins, and its tables stay within the function's code. */
static bool record_agrees(const struct go_table *table, uint64_t index)
{
    struct go_function function;
    if (!go_table_function_at(table, index, &function))
        return false;
    uint32_t room =
        u32_at(table->functions, 2 * index + 3) - u32_at(table->functions, 2 * index + 1);
    return (index + 1 == table->function_count || room - function.record_size < RECORD_ALIGNMENT) &&
           end_of_runs(table, &function, function.frame_sizes) <= function.end &&
           end_of_runs(table, &function, function.files) <= function.end &&
           end_of_runs(table, &function, function.lines) <= function.end &&
           go_table_frame_size(table, &function, function.entry) <= 0;
}

static bool records_agree(const struct go_table *table)
{
    uint64_t stride = table->function_count / CHECKED_FUNCTIONS + 1;
    for (uint64_t index = 0; index < table->function_count; index += stride)
        if (!record_agrees(table, index))
            return false;
    return true;
}

/* These two are what the flags exist for. A library that shares its runtime has neither. */
static bool flags_agree(const struct go_table *table)
{
    struct go_function function;
    if (!go_table_function_named(table, "runtime.goexit", &function))
        return true;
    return function.is_assembly && function.is_outermost && !function.switches_stack &&
           (!go_table_function_named(table, "runtime.mcall", &function) ||
            (function.switches_stack && !function.is_outermost));
}

/* Each inlined call has a name, and a site in the function that belongs to an earlier call. */
static bool inline_tree_agrees(const struct go_table *table, const struct go_function *function,
                               bool *has_site)
{
    for (struct value_run run = first_run(table, function, function->inline_indexes);
         next_run(table, &run);) {
        if ((int32_t)run.value < 0)
            continue;
        struct inlined_call call = inlined_at(table, function, run.end - 1);
        if (!*call.name || call.site >= function->end ||
            value_at(table, function, function->inline_indexes, call.site) >= (int32_t)run.value)
            return false;
        *has_site |= call.site != function->entry;
    }
    return true;
}

static bool inline_trees_agree(const struct go_table *table)
{
    size_t checked = 0;
    bool has_site = false; /* a stretch of zeros passes every other test */
    struct go_function function;
    for (uint64_t index = 0; index < table->function_count && checked < CHECKED_FUNCTIONS;
         index++) {
        if (!go_table_function_at(table, index, &function) || function.inline_tree == UINT32_MAX)
            continue;
        if (!inline_tree_agrees(table, &function, &has_site))
            return false;
        checked++;
    }
    return has_site || !checked;
}

static bool find_function_data(struct go_table *table)
{
    for (uint64_t word = GO_MODULE_FIRST_MOVABLE_WORD; word < GO_MODULE_MOVABLE_END; word++) {
        table->function_data = go_table_module_word(table, word);
        if (inline_trees_agree(table))
            return true;
    }
    return false;
}

static const char *read_table(struct go_table *table)
{
    if (!go_built(table->file) || !find_header(table))
        return "there is none in the format of Go 1.18 or later";
    if (!scan_data(table, read_module) || !text_bounds_agree(table))
        return "the runtime's moduledata has an unknown layout";
    if (!records_agree(table) || !flags_agree(table))
        return "its records of functions have an unknown layout";
    return find_function_data(table) ? NULL : "its records of inlined calls have an unknown layout";
}

/* The ids change between releases, but runtime.deferreturn has always had that of wrappers. */
static uint8_t find_wrapper_id(const struct go_table *table)
{
    struct go_function function;
    return go_table_function_named(table, "runtime.deferreturn", &function) ? function.special_id
                                                                            : 0;
}

bool go_table_init(struct go_table *table, const struct elf_file *file)
{
    *table = (struct go_table){.file = file};
    const char *refusal = read_table(table);
    if (refusal)
        *table = (struct go_table){.refusal = refusal};
    else
        table->wrapper_id = find_wrapper_id(table);
    return !refusal;
}
