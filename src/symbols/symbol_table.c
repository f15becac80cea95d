#include "symbols/symbol_table.h"

/* glibc gives one function names such as read, __read, __libc_read and __GI___libc_read. */
static unsigned obscurity_of(const GElf_Sym *symbol, const char *name)
{
    /* The vDSO's plain aliases would look as if libc's functions called themselves. */
    bool is_known =
        starts_with(name, "_Z") || starts_with(name, "_R") || starts_with(name, "__vdso_");
    unsigned underscores = is_known ? 0 : 1 + (unsigned)LESSER(strspn(name, "_"), 2);
    const char *version = strchr(name, '@');
    bool superseded = version && version[1] != '@';
    return (unsigned)(symbol->st_size == 0) << 20 | (unsigned)superseded << 19 |
           (unsigned)(GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 18 | underscores << 16 |
           (unsigned)LESSER(strcspn(name, "@"), 0xffff);
}

static bool names_code(const struct elf_file *file, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    /* Hand-written assembly often leaves the type out. */
    GElf_Shdr section;
    return type == STT_NOTYPE && gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR);
}

/* In a .dynsym, the versions are beside the symbols and not in their names. */
static bool has_hidden_version(Elf_Data *versions, int index)
{
    GElf_Versym version;
    return versions && gelf_getversym(versions, index, &version) && (version & 0x8000);
}

static bool names_variable(const struct elf_file *file, const GElf_Sym *symbol)
{
    (void)file;
    return GELF_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF &&
           symbol->st_size;
}

static void add_symbols(struct symbol_table *table, const struct elf_file *file,
                        bool (*is_wanted)(const struct elf_file *file, const GElf_Sym *symbol))
{
    GElf_Shdr header;
    Elf_Data *versions = elf_getdata(elf_file_section(file, ".gnu.version", &header), NULL);
    elf_each (entry, file->elf, ELF_SYMBOLS) {
        const GElf_Sym *symbol = &entry.symbol;
        const char *name = is_wanted(file, symbol) ? elf_symbol_name(&entry) : "";
        /* "$x" and "$d" only mark where Arm's code and data begin. */
        if (!*name || (*name == '$' && GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE))
            continue;
        bool superseded =
            entry.header.sh_type == SHT_DYNSYM && has_hidden_version(versions, entry.index);
        unsigned obscurity = obscurity_of(symbol, name) | (unsigned)superseded << 19;
        if (strchr(name, '@'))
            name = arena_strndup(&table->made_names, name, strcspn(name, "@"));
        vector_push(&table->symbols, {.start = symbol->st_value,
                                      .end = symbol->st_value + symbol->st_size,
                                      .name = name,
                                      .obscurity = obscurity,
                                      .type = GELF_ST_TYPE(symbol->st_info),
                                      .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL});
    }
}

void symbol_table_add_file(struct symbol_table *table, const struct elf_file *file)
{
    add_symbols(table, file, names_code);
}

void symbol_table_add_variables(struct symbol_table *table, const struct elf_file *file)
{
    add_symbols(table, file, names_variable);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->obscurity != b->obscurity ? COMPARE(a->obscurity, b->obscurity)
                                        : strcmp(a->name, b->name);
}

void symbol_table_sort(struct symbol_table *table)
{
    vector_sort(&table->symbols, compare_symbols);
    size_t kept = 0;
    vector_each (symbol, &table->symbols) {
        const struct symbol *last = kept ? &table->symbols.items[kept - 1] : NULL;
        /* An alias, or a label inside a function. */
        if (last && (symbol->start == last->start ||
                     (symbol->start < last->end && symbol->end <= last->end)))
            continue;
        table->symbols.items[kept++] = *symbol;
    }
    table->symbols.count = kept;
}

const struct symbol *symbol_table_covering(const struct symbol_table *table, uint64_t address)
{
    return vector_find_range(&table->symbols, address);
}

const struct symbol *symbol_table_starting_at(const struct symbol_table *table, uint64_t address)
{
    size_t after = vector_upper_bound(&table->symbols, start, address);
    return after && table->symbols.items[after - 1].start == address
               ? &table->symbols.items[after - 1]
               : NULL;
}

size_t length_without_clone_suffix(const char *name)
{
    static const char *const suffixes[] = {".cold",      ".part.", ".isra.",   ".constprop.",
                                           ".lto_priv.", ".llvm.", ".__uniq.", ".localalias"};
    for (const char *dot = *name ? strchr(name + 1, '.') : NULL; dot; dot = strchr(dot + 1, '.'))
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            if (!starts_with(dot, suffixes[i]))
                continue;
            char next = dot[strlen(suffixes[i])];
            if (next == '\0' || next == '.' || (next >= '0' && next <= '9'))
                return (size_t)(dot - name);
        }
    return strlen(name);
}

void symbol_table_deinit(struct symbol_table *table)
{
    vector_free(&table->symbols);
    arena_deinit(&table->made_names);
}
