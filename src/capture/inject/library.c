#include "capture/inject/library.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "base/file.h"
#include "capture/inject/remote_call.h"
#include "capture/processes/preloading.h"

struct dynamic_symbol {
    size_t index;    /* 0 if the file has none of that name */
    uint64_t value;  /* 0 if it is an import */
    uint64_t stored; /* where the loader reads the value from */
};

static struct dynamic_symbol find_symbol(const struct elf_file *file, const char *name)
{
    elf_each (entry, file->elf, ELF_SYMBOLS, .only_section = ".dynsym")
        if (strcmp(elf_symbol_name(&entry), name) == 0)
            return (struct dynamic_symbol){
                .index = (size_t)entry.index,
                .value = entry.symbol.st_shndx == SHN_UNDEF ? 0 : entry.symbol.st_value,
                .stored = entry.header.sh_addr + (size_t)entry.index * sizeof entry.symbol +
                          offsetof(GElf_Sym, st_value),
            };
    return (struct dynamic_symbol){0};
}

uint64_t injected_library_address(const struct injected_library *library, const char *symbol)
{
    return library->bias + find_symbol(&library->module->file, symbol).value;
}

struct error *injected_library_init(struct injected_library *library, struct module_cache *modules)
{
    AUTO_FREE char *path = NULL;
    TRY(find_private_library(INJECTED_LIBRARY, &path));
    library->module =
        module_retain(module_cache_get(modules, &(struct file_identity){.path = path}, 0, 0, 0));
    /* libelf reads a section at its first use, which must not be on a tracer's thread. */
    find_symbol(&library->module->file, INJECTION_SYMBOL);
    return library->module->return_stubs ? NULL : error_new("%s is damaged", path);
}

void injected_library_find(struct injected_library *library, const area_vector *areas)
{
    vector_each (area, areas)
        if (area->kind == AREA_LIBRARY &&
            strncmp(area->build_id, library->module->file.build_id, sizeof area->build_id) == 0)
            library->bias = area->start + page_size();
}

static struct error *explain_failure_to_map(int64_t result)
{
    errno = (int)-result;
    return error_from_errno("it cannot map memory for code");
}

/* From and to addresses in the file. */
static bool copy_part(const struct elf_file *file, const struct tracee *tracee, uint64_t bias,
                      uint64_t start, uint64_t end)
{
    return start >= end ||
           tracee_write(tracee, bias + start, elf_file_at(file, start).at, end - start);
}

static uint64_t end_of_return_stubs(const struct injected_library *library)
{
    return library->module->return_stubs + (uint64_t)RETURN_STUBS * RETURN_STUB_SIZE;
}

struct error *injected_library_add_return_stubs(const struct injected_library *library,
                                                const struct tracee *tracee)
{
    uint64_t end = end_of_return_stubs(library), last_word = 0;
    tracee_read(tracee, library->bias + end - sizeof last_word, &last_word, sizeof last_word);
    return last_word || copy_part(&library->module->file, tracee, library->bias,
                                  library->module->return_stubs, end)
               ? NULL
               : error_new("its memory cannot be written");
}

struct error *injected_library_load(struct injected_library *library, struct tracee *tracee,
                                    struct proc_mappings *mappings)
{
    const struct elf_file *file = &library->module->file;
    struct area_header area = {.kind = AREA_LIBRARY,
                               .size = page_size() + whole_pages(elf_file_extent(file).end)};
    int64_t start = REMOTE_SYSTEM_CALL(tracee, mmap, 0, area.size, PROT_READ | PROT_EXEC,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX);
    if (start < 0)
        return explain_failure_to_map(start);
    area_settle(&area, (uint64_t)start, mappings);
    uint64_t bias = area.start + page_size();
    bool is_loaded = true;
    vector_each (segment, &file->segments) {
        uint64_t first_page = (bias + segment->start) & -page_size();
        uint64_t size = bias + segment->memory_end - first_page;
        if (segment->writable) {
            area.code_end = first_page;
            is_loaded &=
                REMOTE_SYSTEM_CALL(tracee, mprotect, first_page, size, PROT_READ | PROT_WRITE) == 0;
            REMOTE_SYSTEM_CALL(tracee, madvise, first_page, size, MADV_NOHUGEPAGE);
        }
        is_loaded &= copy_part(file, tracee, bias, segment->start,
                               LESSER(segment->end, library->module->return_stubs)) &&
                     copy_part(file, tracee, bias,
                               GREATER(segment->start, end_of_return_stubs(library)), segment->end);
    }
    elf_each (entry, file->elf, ELF_RELOCATIONS, .only_section = ".rela.dyn")
        is_loaded &=
            !GELF_R_SYM(entry.relocation.r_info) &&
            tracee_write(tracee, bias + entry.relocation.r_offset,
                         &(uint64_t){bias + (uint64_t)entry.relocation.r_addend}, sizeof bias);
    area.injection = bias + find_symbol(file, INJECTION_SYMBOL).value;
    memcpy(area.build_id, file->build_id, sizeof file->build_id);
    if (!is_loaded || !tracee_write(tracee, area.start, &area, sizeof area))
        return error_new("its memory cannot be written");
    library->bias = bias;
    DEBUG_LOG(DEBUG_INJECT, "process %d: loaded the library at 0x%" PRIx64, tracee->pid, bias);
    return NULL;
}

void injected_library_deinit(struct injected_library *library)
{
    for (size_t i = 0; i < COUNT_OF(library->redirections); i++)
        vector_free(&library->redirections[i].imports);
    module_release(library->module);
}

/* Gives the process a pidfd of dwell, by which a remote call notices that dwell died. Or < 0. */
static int64_t open_lifeline(struct tracee *tracee)
{
    if (tracee->has_own_filter || proc_is_in_other_namespace(tracee->pid, "pid"))
        return -ESRCH;
    /* Try the call here first: a seccomp filter that we share must not kill the process. */
    AUTO_CLOSE int own = (int)syscall(SYS_pidfd_open, getpid(), 0);
    return own < 0 ? own : REMOTE_SYSTEM_CALL(tracee, pidfd_open, (uint64_t)getpid());
}

int64_t injected_library_call(const struct injected_library *library, struct tracee *tracee,
                              const char *function, uint64_t argument)
{
    uint64_t entry = injected_library_address(library, function);
    uint64_t address =
        injected_library_address(library, INJECTION_SYMBOL) + offsetof(struct injection, errand);
    struct errand errand = {.lifeline = open_lifeline(tracee)};
    bool is_done = tracee_write(tracee, address, &errand, sizeof errand);
    if (errand.lifeline < 0)
        return is_done ? REMOTE_CALL(tracee, entry, argument) : -EFAULT;
    is_done = is_done &&
              remote_call_run_until_set(tracee, entry, argument,
                                        address + offsetof(struct errand, is_done)) &&
              tracee_read(tracee, address, &errand, sizeof errand);
    REMOTE_SYSTEM_CALL(tracee, close, (uint64_t)errand.lifeline);
    return is_done ? errand.result : -EIO;
}

/* Calls a function on the areas from `first` on, as many as fit. Returns its result. */
static int64_t call_on_areas(const struct injected_library *library, struct tracee *tracee,
                             const char *function, const area_vector *areas, size_t first)
{
    struct area_span spans[AREAS_AT_ONCE];
    size_t count = LESSER(areas->count - first, AREAS_AT_ONCE);
    for (size_t i = 0; i < count; i++)
        spans[i] = (struct area_span){.start = areas->items[first + i].start,
                                      .size = areas->items[first + i].size};
    uint64_t list =
        injected_library_address(library, INJECTION_SYMBOL) + offsetof(struct injection, areas);
    return tracee_write(tracee, list, spans, count * sizeof *spans)
               ? injected_library_call(library, tracee, function, count)
               : -EFAULT;
}

struct error *injected_library_map(const struct injected_library *library, struct tracee *tracee,
                                   const area_vector *areas)
{
    for (size_t i = 0; i < areas->count; i++) {
        int64_t result =
            i % AREAS_AT_ONCE ? 0 : call_on_areas(library, tracee, MAP_AREAS_SYMBOL, areas, i);
        if (result < 0)
            return explain_failure_to_map(result);
        if (!tracee_write(tracee, areas->items[i].start, &areas->items[i], sizeof *areas->items))
            return error_new("its memory cannot be written");
    }
    return NULL;
}

bool injected_library_unmap(const struct injected_library *library, struct tracee *tracee,
                            const area_vector *areas)
{
    for (size_t first = 0; first < areas->count; first += AREAS_AT_ONCE)
        if (call_on_areas(library, tracee, UNMAP_AREAS_SYMBOL, areas, first) < 0)
            return false;
    return true;
}

/* In the order of a library's `redirections`. */
static const struct lookup_function {
    const char *name;
    const char *replacement;
    size_t original; /* the offset in struct injection of the pointer to libc's function */
} lookup_functions[] = {
    {.name = "_dl_find_object",
     .replacement = FIND_OBJECT_SYMBOL,
     .original = offsetof(struct injection, find_object)},
    {.name = "dl_iterate_phdr",
     .replacement = LIST_OBJECTS_SYMBOL,
     .original = offsetof(struct injection, list_objects)},
};

static void find_lookup_in(const struct code_region *region, const char *name,
                           struct lookup_redirection *redirection)
{
    static const char *const sections[] = {".rela.dyn", ".rela.plt"};
    struct dynamic_symbol symbol = find_symbol(&region->module->file, name);
    if (symbol.value && !redirection->libc_symbol &&
        HAS_PREFIX(path_base(region->module->path), "libc.so", "libc-2.", "ld-musl")) {
        redirection->libc_bias = region->bias;
        redirection->libc_symbol = region->bias + symbol.stored;
    }
    for (size_t i = 0; symbol.index && i < COUNT_OF(sections); i++)
        elf_each (entry, region->module->file.elf, ELF_RELOCATIONS, .only_section = sections[i])
            if (GELF_R_SYM(entry.relocation.r_info) == symbol.index)
                vector_push(&redirection->imports, region->bias + entry.relocation.r_offset);
}

void injected_library_find_lookups(struct injected_library *library,
                                   const struct address_space *space)
{
    for (size_t i = 0; i < COUNT_OF(lookup_functions); i++)
        vector_each (region, &space->regions)
            if (region->module && region->module->readable)
                find_lookup_in(region, lookup_functions[i].name, &library->redirections[i]);
}

/* libc's dynamic symbol is changed too, so that lazy binding and dlopen also find our version. */
void injected_library_redirect_lookups(const struct injected_library *library,
                                       const struct tracee *tracee)
{
    uint64_t injection = injected_library_address(library, INJECTION_SYMBOL);
    for (size_t i = 0; i < COUNT_OF(lookup_functions); i++) {
        const struct lookup_redirection *redirection = &library->redirections[i];
        uint64_t replacement = injected_library_address(library, lookup_functions[i].replacement);
        uint64_t original, target;
        if (!redirection->libc_symbol ||
            !tracee_read(tracee, redirection->libc_symbol, &original, sizeof original) ||
            (original += redirection->libc_bias) == replacement ||
            !tracee_write(tracee, injection + lookup_functions[i].original, &original,
                          sizeof original))
            continue;
        vector_each (slot, &redirection->imports)
            if (tracee_read(tracee, *slot, &target, sizeof target) && target == original)
                tracee_write(tracee, *slot, &replacement, sizeof replacement);
        tracee_write(tracee, redirection->libc_symbol,
                     &(uint64_t){replacement - redirection->libc_bias}, sizeof replacement);
    }
}
