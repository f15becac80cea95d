#include "capture/names/kernel_frames.h"

#include <fcntl.h>
#include <unistd.h>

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

/* A frame's address is one of the kernel's, which are all high; or the id of a name. */
struct kernel_names {
    bool was_read;
    struct buffer text;
    VECTOR(struct kernel_symbol {
        uint64_t address;
        const char *name; /* NULL unless it is code */
    }) symbols;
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
static void read_symbols(struct kernel_names *names)
{
    names->was_read = true;
    read_file(SYMBOL_LIST, LONGEST_SYMBOL_LIST, &names->text);
    bool is_sorted = true;
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&names->text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        uint64_t address = strtoull(line, &line, 16);
        if (strnlen(line, 4) < 4)
            continue;
        char *name = line + strlen(" T ");
        name[strcspn(name, ".\t")] = '\0'; /* as in tcp_ack.cold, or vfs_read.isra.0 */
        is_sorted &= !names->symbols.count || vector_last(&names->symbols).address <= address;
        vector_push(&names->symbols,
                    {.address = address, .name = strchr("TtWw", line[1]) ? name : NULL});
    }
    if (!is_sorted)
        vector_sort(&names->symbols, lower_first);
}

static const char *find_name(struct kernel_names *names, uint64_t address)
{
    if (address <= UINT32_MAX) {
        pthread_mutex_lock(&names->given_lock);
        const char *name = string_table_get(&names->given, (string_id)address);
        pthread_mutex_unlock(&names->given_lock);
        return name;
    }
    if (!names->was_read)
        read_symbols(names);
    size_t after = vector_upper_bound(&names->symbols, address, address);
    const struct kernel_symbol *symbol = after ? &names->symbols.items[after - 1] : NULL;
    return symbol && symbol->name && *symbol->name && address - symbol->address < LARGEST_FUNCTION
               ? symbol->name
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

struct module *kernel_module_create(void)
{
    static const struct frame_kind kind = {.name = name_frame, .hides_addresses = true};
    if (!shows_addresses())
        return NULL;
    struct kernel_names *names = must_calloc(1, sizeof *names);
    pthread_mutex_init(&names->given_lock, NULL);
    return module_create_of_kind(&kind, KERNEL_MODULE_PATH, names, destroy_names);
}

struct code_frame kernel_frame_named(struct module *kernel, struct text name)
{
    struct kernel_names *names = kernel->names;
    pthread_mutex_lock(&names->given_lock);
    string_id id = string_table_add(&names->given, name);
    pthread_mutex_unlock(&names->given_lock);
    return (struct code_frame){.module = kernel, .address = id};
}
