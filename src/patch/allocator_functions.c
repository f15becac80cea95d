#include "patch/allocator_functions.h"

#include "symbols/debug_file.h"

static struct allocator_census take_census(const struct symbol_table *table)
{
    struct allocator_census census = {0};
    vector_each (symbol, &table->symbols)
        allocator_census_add(&census, symbol->name);
    return census;
}

bool module_has_allocator(const struct function_list *list)
{
    CLEANUP(symbol_table_deinit) struct symbol_table table = {0};
    CLEANUP(elf_file_deinit) struct elf_file debug_file = {.descriptor = -1};
    GElf_Shdr header;
    symbol_table_add_file(&table, &list->file);
    if (!elf_file_section(&list->file, ".symtab", &header) &&
        (elf_file_is_static(&list->file) || allocator_named_in(&list->file)) &&
        debug_file_open(&debug_file, &list->file, list->module->path))
        symbol_table_add_file(&table, &debug_file);
    struct allocator_census census = take_census(&table);
    return allocator_census_has_any(&census);
}

/* tcmalloc has an mmap of its own, which takes the place of libc's. */
static enum allocator_form mapping_form_of(const char *symbol, bool is_static)
{
    static const struct {
        const char *names;
        enum allocator_form form;
    } forms[] = {{" mmap mmap64 ", FORM_MMAP},
                 {" munmap ", FORM_MUNMAP},
                 {" mremap ", FORM_MREMAP},
                 {" mprotect ", FORM_MPROTECT}};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (is_among_words(forms[i].names, symbol))
            return forms[i].form;
    /* It maps the thread's stack. In a shared libc, the recorder can tell that by the caller. */
    return is_static && strcmp(symbol, "pthread_create") == 0 ? FORM_OWN_WORK : FORM_NONE;
}

/* These map an allocator's memory, without being called by its malloc. */
static bool is_allocators_work(const char *symbol)
{
    return is_among_words(" jemalloc_constructor mallctl je_mallctl _rjem_mallctl "
                          "mi_process_init _mi_process_init ",
                          symbol);
}

void allocator_functions_mark(struct function_list *list)
{
    struct allocator_census census = take_census(&list->symbols);
    if (!allocator_census_has_any(&census))
        return;
    bool is_static = elf_file_is_static(&list->file);
    /* Beside libc's own malloc, operator new is the standard library's, which only calls that. */
    bool has_libc_malloc = false;
    vector_each (symbol, &list->symbols.symbols)
        has_libc_malloc |= strcmp(symbol->name, "_int_malloc") == 0;
    vector_each (symbol, &list->symbols.symbols) {
        struct code_function *function = vector_find_range(&list->functions, symbol->start);
        if (!function || function->start != symbol->start || function->form ||
            symbol->type == STT_GNU_IFUNC)
            continue;
        function->form = allocator_census_form_of(&census, symbol->name);
        if (!function->form && !has_libc_malloc)
            function->form =
                is_allocators_work(symbol->name) ? FORM_OWN_WORK : operator_form_of(symbol->name);
        if (!function->form)
            function->form = mapping_form_of(symbol->name, is_static);
    }
}

const char *allocator_named_in(const struct elf_file *file)
{
    static const struct {
        const char *message;
        const char *name;
    } marks[] = {{"<jemalloc>: Error", "jemalloc"},
                 {"mimalloc: warning: ", "mimalloc"},
                 {"tcmalloc: allocation failed", "tcmalloc"}};
    GElf_Shdr header;
    if (!elf_file_section(file, ".rodata", &header))
        return NULL;
    struct cursor bytes = elf_file_at(file, header.sh_addr);
    for (size_t i = 0; !bytes.failed && i < COUNT_OF(marks); i++)
        if (memmem(bytes.at, LESSER(cursor_left(&bytes), header.sh_size), marks[i].message,
                   strlen(marks[i].message)))
            return marks[i].name;
    return NULL;
}
