#include "capture/names/kernel_frames.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/file.h"
#include "base/string_table.h"
#include "capture/names/frame_kind.h"
#include "recording/chunk.h"

enum {
    LONGEST_SYMBOL_LIST = 256 << 20,
    /* Further from any symbol, an address is in code that was loaded after the list was read. */
    LARGEST_FUNCTION = 64 << 10,
};

#define SYMBOL_LIST "/proc/kallsyms"

struct kernel_symbol {
    uint64_t address;
    uint64_t name; /* an offset in the text; 0 unless it is code */
};

struct symbol_list {
    const struct kernel_symbol *items;
    size_t count;
    struct text text;
};

/* A frame's address is one of the kernel's, which are all high; or the id of a name. */
struct kernel_names {
    bool was_read;
    struct buffer text;
    VECTOR(struct kernel_symbol) symbols;
    bool tried_cache;
    struct text cached; /* a count, that many symbols, and their text */
    /* Not the module's lock, which is held while the list is read. */
    pthread_mutex_t given_lock;
    struct string_table given;
};

static int lower_first(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    /* Of two names for one address, the search finds the last. */
    return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

/* "ADDRESS TYPE NAME", and after a tab perhaps "[MODULE]" */
static void read_symbols(struct kernel_names *names, const char *path, bool has_modules)
{
    names->was_read = true;
    read_file(path, LONGEST_SYMBOL_LIST, &names->text);
    bool is_sorted = true;
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&names->text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        uint64_t address = strtoull(line, &line, 16);
        if (strnlen(line, 4) < 4)
            continue;
        char *name = line + strlen(" T ");
        if (!has_modules && strchr(name, '\t'))
            continue;
        name[strcspn(name, ".\t")] = '\0'; /* as in tcp_ack.cold, or vfs_read.isra.0 */
        is_sorted &= !names->symbols.count || vector_last(&names->symbols).address <= address;
        vector_push(&names->symbols,
                    {.address = address,
                     .name = strchr("TtWw", line[1]) ? (uint64_t)(name - names->text.items) : 0});
    }
    if (!is_sorted)
        vector_sort(&names->symbols, lower_first);
}

/* Until the next boot, the kernel's own code stays where it is. Modules and BPF programs do not. */
static char *cache_key(void)
{
    AUTO_BUFFER struct buffer boot = {0};
    return read_file("/proc/sys/kernel/random/boot_id", 256, &boot)
               ? format_string("the kernel's functions in boot %s", buffer_string(&boot))
               : NULL;
}

static void cache_own_code(const struct kernel_names *names, const char *key)
{
    AUTO_VECTOR VECTOR(struct kernel_symbol) kept = {0};
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_char(&text, '\0');
    vector_each (symbol, &names->symbols) {
        const char *name = symbol->name ? names->text.items + symbol->name : "";
        if (!kept.count && strcmp(name, "_stext") != 0)
            continue;
        vector_push(&kept, {.address = symbol->address, .name = *name ? text.count : 0});
        buffer_add(&text, name, strlen(name) + 1);
        if (strcmp(name, "_etext") != 0)
            continue;
        AUTO_BUFFER struct buffer entry = {0};
        buffer_add(&entry, &(uint64_t){kept.count}, sizeof(uint64_t));
        buffer_add(&entry, kept.items, kept.count * sizeof *kept.items);
        buffer_add_text(&entry, buffer_text(&text));
        cache_store(text_of(key), buffer_text(&entry));
        return;
    }
}

/* The kernel takes a tenth of a second to write out its list, so the cache is asked first. */
static struct symbol_list list_for(struct kernel_names *names, uint64_t address)
{
    AUTO_FREE char *key = names->tried_cache || names->was_read ? NULL : cache_key();
    names->tried_cache = true;
    if (key)
        names->cached = cache_map(text_of(key));
    struct cursor cached = cursor_over(names->cached.start, names->cached.length);
    struct symbol_list list = {.count = cursor_u64(&cached)};
    list.items = (const void *)cursor_take(&cached, list.count * sizeof *list.items).at;
    list.text = cursor_text(cached);
    if (list.count && !cached.failed && address >= list.items->address &&
        address < vector_last(&list).address)
        return list;
    if (!names->was_read)
        read_symbols(names, SYMBOL_LIST, true);
    if (key && !names->cached.start)
        cache_own_code(names, key);
    return (struct symbol_list){names->symbols.items, names->symbols.count,
                                buffer_text(&names->text)};
}

static const char *find_name(struct kernel_names *names, uint64_t address)
{
    if (address <= UINT32_MAX) {
        pthread_mutex_lock(&names->given_lock);
        const char *name = address && address < string_table_size(&names->given)
                               ? string_table_get(&names->given, (string_id)address)
                               : FRAME_UNKNOWN;
        pthread_mutex_unlock(&names->given_lock);
        return name;
    }
    struct symbol_list list = list_for(names, address);
    size_t after = list.items ? vector_upper_bound(&list, address, address) : 0;
    const struct kernel_symbol *symbol = after ? &list.items[after - 1] : NULL;
    return symbol && symbol->name && list.text.start[symbol->name] &&
                   address - symbol->address < LARGEST_FUNCTION
               ? list.text.start + symbol->name
               : FRAME_UNKNOWN;
}

static void name_frame(struct code_frame frame, source_frame_vector *lines,
                       struct warnings *warnings)
{
    (void)warnings;
    vector_push(lines, {.symbol = find_name(frame.module->names, frame.address), .file = ""});
}

static void destroy_names(void *state)
{
    AUTO_FREE struct kernel_names *names = state;
    buffer_deinit(&names->text);
    vector_free(&names->symbols);
    cache_unmap(names->cached);
    string_table_deinit(&names->given);
}

/* To anyone else the list gives zeroes. Its first lines may be of per-processor data, at 0 for all.
 */
static bool shows_addresses(void)
{
    char start[4096] = "";
    AUTO_CLOSE int list = open(SYMBOL_LIST, O_RDONLY | O_CLOEXEC);
    if (list < 0 || read(list, start, sizeof start - 1) <= 0)
        return false;
    for (const char *line = start; line; line = strchr(line + 1, '\n'))
        if (strtoull(line, NULL, 16))
            return true;
    return false;
}

static struct module *create_module(void)
{
    static const struct frame_kind kind = {.name = name_frame, .hides_addresses = true};
    struct kernel_names *names = must_calloc(1, sizeof *names);
    pthread_mutex_init(&names->given_lock, NULL);
    return module_create_of_kind(&kind, KERNEL_MODULE_PATH, names, destroy_names);
}

struct module *kernel_module_create(void)
{
    return shows_addresses() ? create_module() : NULL;
}

/* 0 if the list lacks the symbol, or hides addresses. */
static uint64_t address_in_list(const char *path, const char *symbol)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_FREE char *line_end = format_string(" %s\n", symbol);
    const char *found =
        read_file(path, LONGEST_SYMBOL_LIST, &list) ? strstr(buffer_string(&list), line_end) : NULL;
    const char *before = found ? memrchr(list.items, '\n', (size_t)(found - list.items)) : NULL;
    return found ? strtoull(before ?: list.items, NULL, 16) : 0;
}

static bool is_running(const char *build_id)
{
    AUTO_BUFFER struct buffer notes = {0};
    read_file("/sys/kernel/notes", 1 << 16, &notes);
    for (struct cursor rest = cursor_over(notes.items, notes.count); cursor_left(&rest);) {
        Elf64_Nhdr header;
        cursor_copy(&rest, &header, sizeof header);
        struct cursor name = cursor_take(&rest, (header.n_namesz + 3ULL) / 4 * 4);
        struct cursor id = cursor_take(&rest, (header.n_descsz + 3ULL) / 4 * 4);
        if (rest.failed || header.n_type != NT_GNU_BUILD_ID ||
            strcmp(cursor_string(&name), "GNU") != 0)
            continue;
        char running[2 * BUILD_ID_MAX_BYTES + 1];
        build_id_format(running, id.at, header.n_descsz);
        return strcmp(running, build_id) == 0;
    }
    return false;
}

struct module *kernel_module_create_of_past(const char *build_id, const char *symbol,
                                            uint64_t address)
{
    AUTO_FREE char *cached = perf_cache_path(build_id, "kallsyms");
    const char *lists[] = {!*build_id || is_running(build_id) ? SYMBOL_LIST : NULL,
                           *build_id ? cached : NULL};
    for (size_t i = 0; i < COUNT_OF(lists) && address; i++) {
        uint64_t listed = lists[i] ? address_in_list(lists[i], symbol) : 0;
        /* With no build id, only the same place in memory shows that it is the same kernel. */
        if (!listed || (!*build_id && listed != address))
            continue;
        struct module *module = create_module();
        struct kernel_names *names = module->names;
        /* After another boot the kernel has moved as a whole, and its modules each on its own. */
        read_symbols(names, lists[i], listed == address);
        vector_each (known, &names->symbols)
            known->address += known->address > UINT32_MAX ? address - listed : 0;
        return module;
    }
    return NULL;
}

struct code_frame kernel_frame_named(struct module *kernel, struct text name)
{
    struct kernel_names *names = kernel->names;
    pthread_mutex_lock(&names->given_lock);
    string_id id = string_table_add(&names->given, name);
    pthread_mutex_unlock(&names->given_lock);
    return (struct code_frame){.module = kernel, .address = id};
}
