/*
 * LD_PRELOAD puts our malloc first in the global scope only. A plugin that is opened with
 * RTLD_DEEPBIND searches its own dependencies first, one in a dlmopen namespace has a libc of its
 * own, and dlsym can ask any library directly. Their blocks would be missed, and the blocks that
 * they free for others would seem to leak. We interpose none of an allocator's own entry points
 * either, such as mallocx, as programs test for those to learn which allocator they have.
 *
 * So in each library that holds an allocator, the allocation functions' entries in the dynamic
 * symbol table are pointed at stubs. A stub counts the call, and forwards it to the function that
 * its entry named. The loader still chooses the library by its own rules, so every caller reaches
 * the allocator that it would have, whether it binds at once, lazily or in a constructor.
 *
 * Some versions of glibc tell of new modules only after relocating them. There the GOT slots that
 * already hold such a function are pointed at its stub as well.
 */
#include "runtime/heap/heap_redirect.h"

#include <link.h>
#include <string.h>

#include "runtime/core/connection.h"
#include "runtime/core/libc_details.h"
#include "runtime/heap/heap_hooks.h"
#include "runtime/heap/heap_wrappers.h"
#include "wire/processors.h"

#define REDIRECTIONS 512
#define REDIRECTION_SIZE 32
#define REDIRECTION_STUB_SIZE 32

/* Stub N jumps to the first word of redirections[N], with the second where a thunk would put it. */
extern __attribute__((visibility("hidden"))) const char redirection_stubs[];

#include PROCESSOR_FILE(heap_redirect, h)

static __attribute__((used)) struct redirection {
    const char *stub; /* of its form, among the heap stubs. NULL if the entry is free */
    uintptr_t original;
    const struct link_map *module;
    uintptr_t bias;
} redirections[REDIRECTIONS];
_Static_assert(sizeof(struct redirection) == REDIRECTION_SIZE, "the stubs step by this");
static size_t redirections_used; /* no entry from this one on has ever been */

struct dynamic_tables {
    const struct link_map *map;
    const ElfW(Ehdr) * header;
    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash;
    const uint32_t *hash;
    struct relocations {
        const ElfW(Rela) * entries;
        size_t size;
    } relocations[2];
};

static bool read_tables(const struct link_map *map, struct dynamic_tables *module)
{
    *module = (struct dynamic_tables){.map = map, .header = (const void *)map->l_addr};
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_val;
        /* The loader has added the bias, unless the dynamic section is read-only. */
        void *table = (void *)(value < map->l_addr ? value + map->l_addr : value);
        if (entry->d_tag == DT_SYMTAB)
            module->symbols = table;
        else if (entry->d_tag == DT_STRTAB)
            module->names = table;
        else if (entry->d_tag == DT_GNU_HASH)
            module->gnu_hash = table;
        else if (entry->d_tag == DT_HASH)
            module->hash = table;
        else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            module->relocations[entry->d_tag == DT_JMPREL].entries = table;
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            module->relocations[entry->d_tag == DT_PLTRELSZ].size = value;
    }
    return module->symbols && module->names;
}

/* False for a module whose headers are not at its bias, as those of a library are. */
static bool read_module(const struct link_map *map, struct dynamic_tables *module)
{
    char magic[SELFMAG];
    return read_tables(map, module) &&
           machine_read_safely(magic, map->l_addr, SELFMAG) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* ELF has no count of dynamic symbols. In DT_GNU_HASH, the last chain ends at the last symbol. */
static uint32_t count_symbols(const struct dynamic_tables *module)
{
    if (!module->gnu_hash)
        return module->hash ? module->hash[1] : 0;
    uint32_t bucket_count = module->gnu_hash[0];
    uint32_t first_hashed = module->gnu_hash[1];
    const uint32_t *buckets =
        (const void *)((const ElfW(Addr) *)&module->gnu_hash[4] + module->gnu_hash[2]);
    uint32_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (!last)
        return first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -machine_page_size();
}

/* Writes one word, and leaves its page with the protection that a relocated module has there. */
static void store(const struct dynamic_tables *module, uintptr_t *word, uintptr_t value)
{
    const ElfW(Phdr) *segments =
        (const void *)((const char *)module->header + module->header->e_phoff);
    uintptr_t page = page_of((uintptr_t)word);
    int protection = PROT_READ;
    bool is_sealed = false;
    for (size_t i = 0; i < module->header->e_phnum; i++) {
        uintptr_t start = module->map->l_addr + segments[i].p_vaddr;
        uintptr_t end = start + segments[i].p_memsz;
        if (segments[i].p_type == PT_LOAD && (uintptr_t)word >= start && (uintptr_t)word < end)
            protection |= (segments[i].p_flags & PF_W ? PROT_WRITE : 0) |
                          (segments[i].p_flags & PF_X ? PROT_EXEC : 0);
        is_sealed |=
            segments[i].p_type == PT_GNU_RELRO && page >= page_of(start) && page < page_of(end);
    }
    if (SYSTEM_CALL(mprotect, page, machine_page_size(), protection | PROT_WRITE) != 0) {
        connection_report(TROUBLE_ALLOCATOR_UNSEEN);
        return;
    }
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    SYSTEM_CALL(mprotect, page, machine_page_size(), is_sealed ? PROT_READ : protection);
}

static uintptr_t stub_of(const struct redirection *redirection)
{
    return (uintptr_t)redirection_stubs +
           (uintptr_t)(redirection - redirections) * REDIRECTION_STUB_SIZE;
}

static void redirect_symbol(const struct dynamic_tables *module, ElfW(Sym) * symbol,
                            enum allocator_form form)
{
    uintptr_t bias = module->map->l_addr;
    for (struct redirection *entry = redirections; entry < redirections + REDIRECTIONS; entry++) {
        if (entry->stub)
            continue;
        *entry = (struct redirection){.stub = heap_stubs + (size_t)form * HEAP_STUB_SIZE,
                                      .original = bias + symbol->st_value,
                                      .module = module->map,
                                      .bias = bias};
        if (entry == redirections + redirections_used)
            redirections_used++;
        store(module, &symbol->st_value, stub_of(entry) - bias);
        return;
    }
    connection_report(TROUBLE_ALLOCATOR_UNSEEN);
}

static const char *defined_function(const struct dynamic_tables *module, uint32_t index)
{
    const ElfW(Sym) *symbol = &module->symbols[index];
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF
               ? module->names + symbol->st_name
               : "";
}

static void redirect_if_allocator(const struct dynamic_tables *module)
{
    uint32_t count = count_symbols(module);
    struct allocator_census census = {0};
    for (uint32_t i = 0; i < count; i++)
        allocator_census_add(&census, defined_function(module, i));
    for (uint32_t i = 0; allocator_census_has_any(&census) && i < count; i++) {
        const char *name = defined_function(module, i);
        enum allocator_form form =
            allocator_census_form_of(&census, name) ?: operator_form_of(name);
        /* A value of 0 is a wrapper that an outer dwell has withdrawn. */
        if (form && module->symbols[i].st_value)
            redirect_symbol(module, &module->symbols[i], form);
    }
}

static bool may_be_allocators(const char *name)
{
    return strstr(name, "alloc") || strstr(name, "free") || strstr(name, "memalign") ||
           operator_form_of(name) || strncmp(name, "mi_", 3) == 0 || strncmp(name, "tc_", 3) == 0;
}

/* Redirects GOT entries that are already bound. Before relocation, none of them matches. */
static void rebind_slots(const struct dynamic_tables *module, struct relocations table)
{
    for (size_t i = 0; table.entries && i < table.size / sizeof *table.entries; i++) {
        const ElfW(Rela) *relocation = &table.entries[i];
        if (!machine_relocation_imports(ELF64_R_TYPE(relocation->r_info)))
            continue;
        bool is_wanted = may_be_allocators(
            module->names + module->symbols[ELF64_R_SYM(relocation->r_info)].st_name);
        uintptr_t *slot = (uintptr_t *)(module->map->l_addr + relocation->r_offset);
        for (size_t j = 0; is_wanted && j < redirections_used; j++)
            if (redirections[j].stub && *slot == redirections[j].original)
                store(module, slot, stub_of(&redirections[j]));
    }
}

enum {
    NAMESPACES = 16 /* glibc's DL_NNS */
};

/* The loader appends new modules, so those of a namespace after this many are new. */
static size_t modules_seen[NAMESPACES];

static bool is_loaded(const struct redirection *entry)
{
    for (const struct module_list *list = first_module_list(); list; list = next_module_list(list))
        for (const struct link_map *map = list->base.r_map; map; map = map->l_next)
            if (map == entry->module && map->l_addr == entry->bias)
                return true;
    return false;
}

static void release_unloaded(void)
{
    for (struct redirection *entry = redirections; entry < redirections + REDIRECTIONS; entry++)
        if (entry->stub && !is_loaded(entry))
            entry->stub = NULL;
}

extern __attribute__((visibility("hidden"))) ElfW(Dyn) own_dynamic_section[] __asm__("_DYNAMIC");

/*
 * Skips this library, and the executable, whose own malloc would take precedence over ours anyway.
 */
static bool read_other_library(const struct link_map *map, struct dynamic_tables *module)
{
    return map != first_module_list()->base.r_map && map->l_ld != own_dynamic_section &&
           read_module(map, module);
}

static bool read_program(const struct link_map *map, struct dynamic_tables *module)
{
    bool has_tables = read_tables(map, module);
    module->header = module_of(map->l_ld);
    return has_tables && module->header;
}

static void update_namespace(const struct link_map *first, size_t *seen)
{
    const struct link_map *first_new = NULL;
    size_t count = 0;
    for (const struct link_map *map = first; map; map = map->l_next)
        if (count++ == *seen)
            first_new = map;
    if (count < *seen)
        release_unloaded();
    *seen = count;
    struct dynamic_tables module;
    for (const struct link_map *map = first_new; map; map = map->l_next)
        if (read_other_library(map, &module))
            redirect_if_allocator(&module);
    for (const struct link_map *map = first_new; map; map = map->l_next) {
        /* The program's malloc is bound to ours, but its mallocx is not. */
        if (map == first_module_list()->base.r_map ? read_program(map, &module)
                                                   : read_other_library(map, &module)) {
            rebind_slots(&module, module.relocations[0]);
            rebind_slots(&module, module.relocations[1]);
        }
    }
}

void heap_redirect_update(void)
{
    /* Our own wrappers are to forward to the functions themselves, and not to stubs. */
    heap_hooks_resolve();
    const struct module_list *list = first_module_list();
    for (size_t i = 0; list && i < NAMESPACES; i++, list = next_module_list(list))
        if (list->base.r_state == RT_CONSISTENT || !modules_seen[0])
            update_namespace(list->base.r_map, &modules_seen[i]);
}

bool heap_program_may_hold_allocator(void)
{
    struct dynamic_tables program;
    uint32_t count =
        read_tables(first_module_list()->base.r_map, &program) ? count_symbols(&program) : 0;
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(program.names + program.symbols[i].st_name, "madvise") == 0 ||
            strcmp(defined_function(&program, i), "malloc") == 0)
            return true;
    return false;
}

void heap_withdraw_symbol(const char *name)
{
    const struct link_map *map = first_module_list()->base.r_map;
    while (map && map->l_ld != own_dynamic_section)
        map = map->l_next;
    struct dynamic_tables own;
    uint32_t count = map && read_module(map, &own) ? count_symbols(&own) : 0;
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(defined_function(&own, i), name) == 0)
            store(&own, &own.symbols[i].st_value, 0);
}
