#include "symbols/dwarf_index.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <limits.h>
#include <unistd.h>

#include "base/map.h"
#include "base/string_table.h"
#include "symbols/split_unit.h"

enum {
    MAX_DIE_NESTING = 128,
    /* From this size of .debug_info, reading the start of every unit takes milliseconds. */
    LARGE_DWARF = 1 << 20,
};

struct die_range {
    uint64_t start;
    uint64_t end;
    union {
        Dwarf_Die function;
        Dwarf_Off unit;
    };
};

typedef VECTOR(struct die_range) die_range_vector;

struct compile_unit {
    Dwarf_Die lines; /* differs from `tree` when the DWARF is split into a .dwo file */
    Dwarf_Die tree;
    die_range_vector functions;
    bool lacks_split_part;
    struct dwarf_file object; /* its .dwo file, if libdw could not read that itself */
    struct dwarf_file joined; /* holds `tree`, if that came from `object` or from the package */
};

struct dwarf_index {
    char *path; /* of the file itself, which may be a debug file */
    struct debug_search search;
    struct dwarf_file file;
    struct dwarf_file shared; /* what dwz took out of several files */
    struct dwarf_file package;
    char *package_path;
    bool tried_package;
    bool warned_of_split_part;
    struct map units; /* by the offset of the unit's DIE */
    die_range_vector unit_ranges;
    bool has_all_units; /* until then, the ranges are those of .debug_aranges */
    u64_vector unit_order;
    struct string_table paths;
};

static void add_ranges(die_range_vector *ranges, Dwarf_Die *die, struct die_range range)
{
    Dwarf_Addr base;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &range.start, &range.end)) > 0;)
        /* Linkers leave the functions that they discard at address 0 or 1. */
        if (range.start > 1 && range.start < range.end)
            vector_push(ranges, range);
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct die_range *)left)->start,
                   ((const struct die_range *)right)->start);
}

static void warn(const struct dwarf_index *index, const char *loss, struct error *error)
{
    if (error && index->search.warnings)
        warnings_add(index->search.warnings, "%s %s: %s", index->search.path, loss, error->message);
    error_free(error);
}

static struct error *open_shared_file(struct dwarf_index *index)
{
    const char *link;
    const void *id;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(index->file.dwarf, &link, &id);
    if (id_size <= 0)
        return NULL;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
    build_id_format(build_id, id, (size_t)id_size);
    struct debug_search search = index->search;
    search.path = index->path;
    CLEANUP(elf_file_deinit) struct elf_file file;
    if (!debug_file_find_by_id(&file, build_id, link, &search))
        return error_new("its DWARF needs %s, which was not found", link);
    TRY(error_wrap(dwarf_file_init(&index->shared, &file), "%s", link));
    dwarf_setalt(index->file.dwarf, index->shared.dwarf);
    return NULL;
}

static void list_units(struct dwarf_index *index)
{
    Dwarf_Die die;
    uint8_t type;
    int status;
    index->unit_ranges.count = 0;
    index->has_all_units = true;
    for (Dwarf_CU *at = NULL;
         (status = dwarf_get_units(index->file.dwarf, at, &at, NULL, &type, &die, NULL)) == 0;) {
        if (!die.addr || dwarf_tag(&die) == DW_TAG_invalid) {
            warn(index, "lacks some lines", error_new("a unit of its DWARF is damaged"));
        } else if (type == DW_UT_compile || type == DW_UT_skeleton) {
            add_ranges(&index->unit_ranges, &die,
                       (struct die_range){.unit = dwarf_dieoffset(&die)});
            vector_push(&index->unit_order, dwarf_dieoffset(&die));
        }
    }
    vector_sort(&index->unit_ranges, compare_ranges);
    if (status < 0)
        warn(index, "lacks some lines", error_new("cannot read its DWARF: %s", dwarf_errmsg(-1)));
}

/*
 * The table may lack some units, as clang writes none. libdw's own reader of it would open every
 * unit, which is the cost to avoid.
 */
static void read_address_table(struct dwarf_index *index)
{
    struct cursor table = dwarf_file_section(&index->file, ".debug_aranges");
    while (cursor_left(&table)) {
        struct cursor set = cursor_take(&table, cursor_u32(&table));
        uint16_t version = cursor_u16(&set);
        Dwarf_Off header = cursor_u32(&set), next;
        uint8_t address_size = cursor_u8(&set);
        size_t header_size;
        cursor_take(&set, 5); /* the size of a segment selector, and padding */
        if (set.failed || version != 2 || address_size != sizeof(uint64_t) ||
            dwarf_nextcu(index->file.dwarf, header, &next, &header_size, NULL, NULL, NULL) != 0)
            break;
        while (cursor_left(&set)) {
            uint64_t start = cursor_u64(&set), length = cursor_u64(&set);
            if (start > 1 && length)
                vector_push(&index->unit_ranges,
                            {.start = start, .end = start + length, .unit = header + header_size});
        }
    }
    vector_sort(&index->unit_ranges, compare_ranges);
}

struct dwarf_index *dwarf_index_open(const struct elf_file *file, const struct debug_search *search)
{
    if (!has_dwarf(file))
        return NULL;
    struct dwarf_index *index = must_calloc(1, sizeof *index);
    AUTO_FREE char *link = format_string("/proc/self/fd/%d", file->descriptor);
    char path[PATH_MAX] = "";
    index->path = copy_string(readlink(link, path, sizeof path - 1) > 0 ? path : file->opened_path ?: search->path ?: "");
    index->search = *search;
    index->search.path = search->path ?: index->path;
    struct error *error = dwarf_file_init(&index->file, file);
    if (error && strcmp(index->path, index->search.path) != 0)
        error = error_wrap(error, "%s", index->path);
    /* Without the shared file, libdw would take whichever file is at its path. */
    error = error ?: open_shared_file(index);
    if (error) {
        warn(index, "has no lines or inlined frames", error);
        dwarf_index_destroy(index);
        return NULL;
    }
    struct cursor info = dwarf_file_section(&index->file, ".debug_info");
    (cursor_left(&info) < LARGE_DWARF ? list_units : read_address_table)(index);
    return index;
}

struct dwarf_index *dwarf_index_create(const struct elf_file *file)
{
    return dwarf_index_open(file, &(struct debug_search){0});
}

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
           tag == DW_TAG_class_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void collect_functions(struct compile_unit *unit, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die die;
    if (nesting > MAX_DIE_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &die, (struct die_range){.function = die});
        if (may_hold_functions(tag))
            collect_functions(unit, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static struct error *open_dwarf_at(struct dwarf_file *result, const char *path)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = elf_file_open(&file, path) ?: dwarf_file_init_sections(result, &file);
    if (error)
        dwarf_file_deinit(result);
    return error_wrap(error, "%s", path);
}

static struct error *open_package(struct dwarf_index *index)
{
    index->tried_package = true;
    AUTO_PATHS path_list paths = {0};
    list_package_paths(&paths, index->search.path);
    list_package_paths(&paths, index->path);
    vector_each (path, &paths)
        if (access(*path, F_OK) == 0) {
            index->package_path = copy_string(*path);
            return open_dwarf_at(&index->package, *path);
        }
    return NULL;
}

static struct error *read_split_part(struct dwarf_index *index, struct compile_unit *unit)
{
    struct skeleton skeleton = skeleton_of(&index->file, &unit->lines);
    TRY(index->tried_package ? NULL : open_package(index));
    if (index->package.elf)
        return error_wrap(split_unit_join(&unit->joined, &unit->tree, &index->package, &skeleton),
                          "%s", index->package_path);
    const char *name = string_attribute(&unit->lines, DW_AT_dwo_name)
                           ?: string_attribute(&unit->lines, DW_AT_GNU_dwo_name) ?: "";
    const char *folder = *name == '/' ? NULL : string_attribute(&unit->lines, DW_AT_comp_dir);
    AUTO_FREE char *path = folder ? format_string("%s/%s", folder, name) : copy_string(name);
    TRY(error_wrap(open_dwarf_at(&unit->object, path), "there is no .dwp file"));
    return error_wrap(split_unit_join(&unit->joined, &unit->tree, &unit->object, &skeleton), "%s",
                      path);
}

static void index_unit(struct dwarf_index *index, struct compile_unit *unit)
{
    uint8_t type = 0;
    dwarf_cu_info(unit->lines.cu, NULL, &type, NULL, &unit->tree, NULL, NULL, NULL);
    struct error *error =
        type == DW_UT_skeleton && !unit->tree.addr ? read_split_part(index, unit) : NULL;
    unit->lacks_split_part = error != NULL;
    if (index->warned_of_split_part) /* there can be thousands */
        error_free(error);
    else
        warn(index, "lacks lines and inlined frames", error);
    index->warned_of_split_part |= unit->lacks_split_part;
    if (type != DW_UT_skeleton || unit->lacks_split_part)
        unit->tree = unit->lines;
    collect_functions(unit, &unit->tree, 0);
    vector_sort(&unit->functions, compare_ranges);
}

static uint32_t number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0
               ? (uint32_t)value
               : 0;
}

static const char *symbol_of(Dwarf_Die *die)
{
    const char *name = string_attribute(die, DW_AT_linkage_name);
    if (!name)
        name = string_attribute(die, DW_AT_MIPS_linkage_name);
    /* In C, a linkage name is an internal alias that says less than the plain one. */
    if (!name || !(starts_with(name, "_Z") || starts_with(name, "_R")))
        name = string_attribute(die, DW_AT_name);
    return name ? name : "";
}

static const char *full_path(struct dwarf_index *index, struct compile_unit *unit, const char *file)
{
    const char *folder = string_attribute(&unit->lines, DW_AT_comp_dir);
    if (!file || *file == '/' || !folder || *folder != '/')
        return file ? file : "";
    AUTO_FREE char *path = format_string("%s/%s", folder, file + (starts_with(file, "./") ? 2 : 0));
    return string_table_get(&index->paths, string_table_intern(&index->paths, path));
}

static const char *call_file(struct compile_unit *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(&unit->lines, &files, &count) != 0)
        return NULL;
    return dwarf_filesrc(files, number_attribute(call, DW_AT_call_file), NULL, NULL);
}

/* Moves to the inlined call directly within `scope` that holds the address. */
static bool enter_inlined_call(Dwarf_Die *scope, uint64_t address, unsigned nesting)
{
    Dwarf_Die die;
    if (nesting > MAX_DIE_NESTING || dwarf_child(scope, &die) != 0)
        return false;
    do {
        Dwarf_Die inner = die;
        int tag = dwarf_tag(&die);
        bool found = tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0;
        /* A block need not have addresses of its own. */
        if (found ||
            (tag == DW_TAG_lexical_block && enter_inlined_call(&inner, address, nesting + 1))) {
            *scope = inner;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* NULL if it is damaged. */
static struct compile_unit *open_unit(struct dwarf_index *index, Dwarf_Off offset)
{
    struct compile_unit *unit = map_pointer(&index->units, offset);
    Dwarf_Die die;
    if (unit || !dwarf_offdie(index->file.dwarf, offset, &die) || dwarf_tag(&die) == DW_TAG_invalid)
        return unit;
    unit = map_insert(&index->units, offset)->pointer = must_calloc(1, sizeof *unit);
    unit->lines = die;
    index_unit(index, unit);
    return unit;
}

static struct compile_unit *unit_at(struct dwarf_index *index, uint64_t address)
{
    const struct die_range *range = vector_find_range(&index->unit_ranges, address);
    struct compile_unit *unit = range ? open_unit(index, range->unit) : NULL;
    if (index->has_all_units || (unit && dwarf_haspc(&unit->lines, address) > 0))
        return unit;
    list_units(index);
    return unit_at(index, address);
}

Dwarf_Die *dwarf_index_function(struct dwarf_index *index, uint64_t address)
{
    struct compile_unit *unit = unit_at(index, address);
    struct die_range *range = unit ? vector_find_range(&unit->functions, address) : NULL;
    return range ? &range->function : NULL;
}

struct inlined_search {
    bool (*is_wanted)(void *context, const char *symbol);
    void *context;
};

static const char *find_inlined_in(Dwarf_Die *parent, struct inlined_search search,
                                   unsigned nesting)
{
    Dwarf_Die die;
    const char *found = NULL;
    for (int last = nesting > MAX_DIE_NESTING ? 1 : dwarf_child(parent, &die); last == 0 && !found;
         last = dwarf_siblingof(&die, &die)) {
        if (dwarf_hasattr(&die, DW_AT_inline) && search.is_wanted(search.context, symbol_of(&die)))
            return symbol_of(&die);
        if (may_hold_functions(dwarf_tag(&die)))
            found = find_inlined_in(&die, search, nesting + 1);
    }
    return found;
}

const char *dwarf_index_find_inlined(struct dwarf_index *index,
                                     bool (*is_wanted)(void *context, const char *symbol),
                                     void *context)
{
    const char *found = NULL;
    if (!index->has_all_units)
        list_units(index);
    for (size_t i = 0; i < index->unit_order.count && !found; i++) {
        struct compile_unit *unit = open_unit(index, index->unit_order.items[i]);
        if (unit)
            found = find_inlined_in(
                &unit->tree, (struct inlined_search){.is_wanted = is_wanted, .context = context},
                0);
    }
    return found;
}

void dwarf_index_lookup(struct dwarf_index *index, uint64_t address, source_frame_vector *frames)
{
    struct compile_unit *unit = unit_at(index, address);
    if (!unit)
        return;

    Dwarf_Lines *rows;
    size_t row_count;
    if (dwarf_hasattr(&unit->lines, DW_AT_stmt_list) &&
        dwarf_getsrclines(&unit->lines, &rows, &row_count) != 0)
        warn(index, "lacks some lines", error_new("a line table of its DWARF is damaged"));
    Dwarf_Line *row = dwarf_getsrc_die(&unit->lines, address);
    int line = 0;
    dwarf_lineno(row, &line);
    struct source_frame frame = {.symbol = "",
                                 .file = full_path(index, unit, dwarf_linesrc(row, NULL, NULL)),
                                 .line = (uint32_t)line,
                                 .start_line = 0};
    const Dwarf_Die *function = dwarf_index_function(index, address);
    if (!function) {
        /* The line may be that of an inlined function, and must not pass for its caller's. */
        if (!unit->lacks_split_part)
            vector_push(frames, frame);
        return;
    }

    Dwarf_Die scopes[MAX_INLINE_DEPTH];
    size_t depth = 0;
    Dwarf_Die scope = *function;
    do
        scopes[depth++] = scope;
    while (depth < MAX_INLINE_DEPTH && enter_inlined_call(&scope, address, 0));
    while (depth--) {
        frame.symbol = symbol_of(&scopes[depth]);
        frame.start_line = number_attribute(&scopes[depth], DW_AT_decl_line);
        vector_push(frames, frame);
        if (depth) {
            frame.file = full_path(index, unit, call_file(unit, &scopes[depth]));
            frame.line = number_attribute(&scopes[depth], DW_AT_call_line);
        }
    }
}

void dwarf_index_destroy(struct dwarf_index *index)
{
    if (!index)
        return;
    map_each (entry, &index->units) {
        AUTO_FREE struct compile_unit *unit = entry->pointer;
        vector_free(&unit->functions);
        dwarf_file_deinit(&unit->joined);
        dwarf_file_deinit(&unit->object);
    }
    map_deinit(&index->units);
    vector_free(&index->unit_order);
    vector_free(&index->unit_ranges);
    string_table_deinit(&index->paths);
    dwarf_file_deinit(&index->package);
    dwarf_file_deinit(&index->file);
    dwarf_file_deinit(&index->shared);
    free(index->package_path);
    free(index->path);
    free(index);
}
