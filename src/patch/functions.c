#include "patch/functions.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>

#include "patch/special_functions.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/function_bounds.h"

/* A copy that the compiler has specialised is still the function. A part of one is not. */
static char *plain_symbol(const char *symbol)
{
    return copy_prefix(symbol, length_without_clone_suffix(symbol));
}

bool pattern_matches_symbol(struct regex *pattern, const char *symbol)
{
    if (!pattern)
        return false;
    AUTO_FREE char *plain = plain_symbol(symbol);
    if (regex_matches_function(pattern, text_of(symbol)) ||
        (strcmp(plain, symbol) != 0 && regex_matches_function(pattern, text_of(plain))))
        return true;
    for (enum demangle_style style = DEMANGLE_SHORT; style <= DEMANGLE_FULL; style++) {
        AUTO_FREE char *readable = demangle(plain, style);
        if (!readable)
            return false;
        if (regex_matches_function(pattern, text_of(readable)))
            return true;
    }
    return false;
}

/* Where this process's own copy of the same library has the function. 0 if it has no such copy. */
static uint64_t resolve_here(const struct function_list *list, const char *symbol)
{
    void *library = dlopen(list->module->path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return 0;
    struct link_map *map = NULL;
    uint64_t address = (uintptr_t)dlsym(library, symbol);
    address = address && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? address - map->l_addr : 0;
    dlclose(library);
    return elf_file_at(&list->file, address).failed ? 0 : address;
}

static void add_unresolved(struct function_list *list, const char *name)
{
    vector_push(&list->unresolved, arena_strndup(&list->names, name, strlen(name)));
}

static void resolve_indirect(struct function_list *list, bool is_system)
{
    vector_each (symbol, &list->symbols.symbols) {
        if (symbol->type == STT_GNU_IFUNC && elf_file_is_static(&list->file))
            add_unresolved(list, symbol->name);
        if (symbol->type != STT_GNU_IFUNC || !is_system)
            continue;
        symbol->start = symbol->end = resolve_here(list, symbol->name);
        symbol->type = symbol->start ? STT_FUNC : STT_GNU_IFUNC;
        if (!symbol->start)
            add_unresolved(list, symbol->name);
    }
}

static bool is_among_stubs(const struct elf_file *file, uint64_t address, const range_vector *stubs)
{
    vector_each (range, stubs)
        if (address >= range->start && address < range->end)
            return true;
    return address == file->header.e_entry;
}

static int compare_functions(const void *left, const void *right)
{
    const struct code_function *a = left;
    const struct code_function *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(!a->symbol, !b->symbol);
}

static void gather(struct function_list *list)
{
    AUTO_VECTOR range_vector bounds = {0};
    function_bounds_read(&list->file, &bounds);
    CLEANUP(symbol_table_deinit) struct symbol_table best = {0};
    vector_each (symbol, &list->symbols.symbols) {
        const struct address_range *range = vector_find_range(&bounds, symbol->start);
        struct symbol sized = *symbol;
        if (range && range->start == symbol->start && symbol->end == symbol->start)
            sized.end = range->end;
        if (symbol->type != STT_GNU_IFUNC && sized.end > sized.start)
            vector_push(&best.symbols, sized);
    }
    symbol_table_sort(&best);
    vector_each (symbol, &best.symbols)
        vector_push(&list->functions,
                    {.start = symbol->start, .end = symbol->end, .symbol = symbol->name});
    vector_each (range, &bounds)
        if (!symbol_table_covering(&best, range->start))
            vector_push(&list->functions, {.start = range->start, .end = range->end});
    vector_sort(&list->functions, compare_functions);
    size_t kept = 0;
    vector_each (function, &list->functions) {
        struct cursor code = elf_file_at(&list->file, function->start);
        if (cursor_left(&code) < function->end - function->start)
            continue;
        if (kept && list->functions.items[kept - 1].end > function->start)
            list->functions.items[kept - 1].end = function->start;
        list->functions.items[kept++] = *function;
    }
    list->functions.count = kept;
}

static void name_functions(struct function_list *list, bool is_system,
                           const struct call_patterns *patterns)
{
    static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    const struct elf_file *file = &list->file;
    AUTO_VECTOR range_vector stubs = {0};
    GElf_Shdr header;
    for (size_t i = 0; i < COUNT_OF(stub_sections); i++)
        if (elf_file_section(file, stub_sections[i], &header))
            vector_push(&stubs, {.start = header.sh_addr, .end = header.sh_addr + header.sh_size});
    vector_each (function, &list->functions) {
        AUTO_FREE char *name =
            function->symbol
                ? shown_name_of(function->symbol)
                : format_string("%s+0x%" PRIx64, path_base(list->module->path), function->start);
        function->name = arena_strndup(&list->names, name, strlen(name));
        function->is_system = is_system;
        function->is_fragment = is_among_stubs(file, function->start, &stubs);
        if (!function->symbol) {
            function->is_root = pattern_matches_symbol(patterns->roots, name);
            function->is_excluded = pattern_matches_symbol(patterns->excluded, name);
        }
    }
}

static bool has_symbol(const void *symbols, const char *name)
{
    vector_each (symbol, &((const struct symbol_table *)symbols)->symbols)
        if (strcmp(symbol->name, name) == 0)
            return true;
    return false;
}

static void apply_rules(const rule_pointer_vector *rules, struct code_function *function,
                        const char *symbol)
{
    vector_each (entry, rules) {
        const struct rule *rule = *entry;
        if (rule == function->rule)
            return;
        if (rule->pattern
                ? pattern_matches_symbol(rule->pattern, symbol)
                : !strcmp(rule->function, symbol) || !strcmp(rule->function, function->name)) {
            function->rule = rule;
            return;
        }
    }
}

/* A function answers to each of its aliases. */
static void apply_symbols(struct function_list *list, const struct call_patterns *patterns)
{
    bool is_static = elf_file_is_static(&list->file);
    bool is_libc = is_static || HAS_PREFIX(path_base(list->module->path), "libc.so", "libc-2.",
                                           "libpthread-2.", "ld-musl");
    AUTO_VECTOR rule_pointer_vector rules =
        rule_set_select(patterns->rules, has_symbol, &list->symbols);
    vector_each (symbol, &list->symbols.symbols) {
        struct code_function *function = vector_find_range(&list->functions, symbol->start);
        if (!function || function->start != symbol->start || symbol->type == STT_GNU_IFUNC)
            continue;
        special_function_apply(function, symbol->name, is_libc);
        if (is_static)
            special_function_apply_static(function, symbol->name);
        function->is_exported |= !symbol->is_local;
        function->is_root |= pattern_matches_symbol(patterns->roots, symbol->name);
        function->is_excluded |= pattern_matches_symbol(patterns->excluded, symbol->name);
        apply_rules(&rules, function, symbol->name);
    }
    vector_each (function, &list->functions) {
        if (!function->symbol)
            apply_rules(&rules, function, function->name);
        if (function->is_fragment || function->is_excluded) {
            function->is_root = false;
            function->rule = NULL;
        }
        list->has_named_root |= function->is_root || (function->rule && !function->rule->library);
        function->is_root |= function->rule != NULL;
        list->has_root |= function->is_root;
    }
}

static bool imports_loader(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_SYMBOLS, .only_section = ".dynsym")
        if (entry.symbol.st_shndx == SHN_UNDEF &&
            special_function_runs_more(elf_symbol_name(&entry)))
            return true;
    GElf_Shdr header;
    return !elf_getdata(elf_file_section(file, ".dynsym", &header), NULL);
}

struct error *function_list_init(struct function_list *list, struct module *module)
{
    *list = (struct function_list){.module = module_retain(module), .debug_file.descriptor = -1};
    TRY(module_open_again(module, &list->file));
    rule_table_init(&list->rules, &list->file);
    return NULL;
}

static void forget_functions(struct function_list *list)
{
    vector_free(&list->functions);
    vector_free(&list->unresolved);
    symbol_table_deinit(&list->symbols);
    elf_file_deinit(&list->debug_file);
    list->has_root = list->has_named_root = false;
}

void function_list_read(struct function_list *list, bool is_system,
                        const struct call_patterns *patterns)
{
    forget_functions(list);
    GElf_Shdr header;
    symbol_table_add_file(&list->symbols, &list->file);
    if (!is_system && !elf_file_section(&list->file, ".debug_info", &header) &&
        debug_file_open(&list->debug_file, &list->file, list->module->path))
        symbol_table_add_file(&list->symbols, &list->debug_file);
    resolve_indirect(list, is_system);
    gather(list);
    name_functions(list, is_system, patterns);
    apply_symbols(list, patterns);
    list->can_run_more = imports_loader(&list->file);
}

const struct elf_file *function_list_debug_file(const struct function_list *list)
{
    return list->debug_file.elf ? &list->debug_file : &list->file;
}

void function_list_deinit(struct function_list *list)
{
    forget_functions(list);
    rule_table_deinit(&list->rules);
    elf_file_deinit(&list->file);
    arena_deinit(&list->names);
    module_release(list->module);
}
