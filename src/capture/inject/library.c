#include "capture/inject/library.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/inject/machine.h"
#include "capture/preloading.h"

struct dynamic_symbol {
    size_t index;    /* 0 if the file has none of that name */
    uint64_t value;  /* 0 if it is an import */
    uint64_t stored; /* where the loader reads the value from */
};

static struct dynamic_symbol find_symbol(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(file, ".dynsym", &header), NULL);
    GElf_Sym symbol;
    for (size_t i = 1; data && gelf_getsym(data, (int)i, &symbol); i++)
        if (strcmp(elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "", name) == 0)
            return (struct dynamic_symbol){i, symbol.st_shndx == SHN_UNDEF ? 0 : symbol.st_value,
                                           header.sh_addr + i * sizeof symbol +
                                               offsetof(GElf_Sym, st_value)};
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
        module_retain(module_cache_get(modules, &(struct file_identity){path}, 0, 0, 0));
    return library->module->return_stubs ? NULL : error_new("%s is damaged", path);
}

void injected_library_find(struct injected_library *library, const area_vector *areas)
{
    vector_each (area, areas)
        if (area->kind == AREA_LIBRARY &&
            strncmp(area->build_id, library->module->file.build_id, sizeof area->build_id) == 0)
            library->bias = area->start + PAGE_SIZE;
}

static Elf_Data *relocations_of(const struct elf_file *file, const char *section)
{
    GElf_Shdr header;
    return elf_getdata(elf_file_section(file, section, &header), NULL);
}

struct error *injected_library_load(struct injected_library *library, struct tracee *tracee)
{
    const struct elf_file *file = &library->module->file;
    struct area_header area = {.kind = AREA_LIBRARY,
                               .size = PAGE_SIZE + whole_pages(elf_file_extent(file).end)};
    TRY(area_map(tracee, &area, (struct elf_segment){0}));
    uint64_t bias = area.start + PAGE_SIZE;
    bool is_loaded = true;
    vector_each (segment, &file->segments) {
        uint64_t first_page = (bias + segment->start) & PAGE_MASK;
        uint64_t size = bias + segment->memory_end - first_page;
        if (segment->writable) {
            area.code_end = first_page;
            is_loaded &=
                REMOTE_SYSTEM_CALL(tracee, mprotect, first_page, size, PROT_READ | PROT_WRITE) == 0;
            REMOTE_SYSTEM_CALL(tracee, madvise, first_page, size, MADV_NOHUGEPAGE);
        }
        is_loaded &=
            tracee_write(tracee, bias + segment->start, elf_file_at(file, segment->start).at,
                         segment->end - segment->start);
    }
    Elf_Data *relocations = relocations_of(file, ".rela.dyn");
    GElf_Rela relocation;
    for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
        is_loaded &= !GELF_R_SYM(relocation.r_info) &&
                     tracee_write(tracee, bias + relocation.r_offset,
                                  &(uint64_t){bias + (uint64_t)relocation.r_addend}, sizeof bias);
    area.injection = bias + find_symbol(file, INJECTION_SYMBOL).value;
    memcpy(area.build_id, file->build_id, sizeof file->build_id);
    if (!is_loaded || !tracee_write(tracee, area.start, &area, sizeof area))
        return error_new("its memory cannot be written");
    library->bias = bias;
    return NULL;
}

static void redirect_imports(const struct tracee *tracee, const struct code_region *region,
                             const char *name, uint64_t from, uint64_t to)
{
    static const char *const sections[] = {".rela.dyn", ".rela.plt"};
    size_t index = find_symbol(&region->module->file, name).index;
    for (size_t section = 0; index && section < COUNT_OF(sections); section++) {
        Elf_Data *relocations = relocations_of(&region->module->file, sections[section]);
        GElf_Rela relocation;
        uint64_t target;
        for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
            if (GELF_R_SYM(relocation.r_info) == index &&
                tracee_read(tracee, region->bias + relocation.r_offset, &target, sizeof target) &&
                target == from)
                tracee_write(tracee, region->bias + relocation.r_offset, &to, sizeof to);
    }
}

/* libc's own symbol is changed too, for the imports that are bound later. */
static void redirect(const struct tracee *tracee, const struct address_space *space,
                     const char *name, uint64_t replacement, uint64_t original_slot)
{
    vector_each (libc, &space->regions) {
        if (!libc->module || !libc->module->readable ||
            !HAS_PREFIX(path_base(libc->module->path), "libc.so", "libc-2.", "ld-musl"))
            continue;
        struct dynamic_symbol symbol = find_symbol(&libc->module->file, name);
        uint64_t original;
        if (!symbol.value ||
            !tracee_read(tracee, libc->bias + symbol.stored, &original, sizeof original) ||
            (original += libc->bias) == replacement ||
            !tracee_write(tracee, original_slot, &original, sizeof original))
            continue;
        vector_each (region, &space->regions)
            if (region->module && region->module->readable)
                redirect_imports(tracee, region, name, original, replacement);
        tracee_write(tracee, libc->bias + symbol.stored, &(uint64_t){replacement - libc->bias},
                     sizeof replacement);
        return;
    }
}

void injected_library_redirect_lookups(const struct injected_library *library,
                                       const struct tracee *tracee,
                                       const struct address_space *space)
{
    uint64_t injection = injected_library_address(library, INJECTION_SYMBOL);
    redirect(tracee, space, "_dl_find_object",
             injected_library_address(library, FIND_OBJECT_SYMBOL),
             injection + offsetof(struct injection, find_object));
    redirect(tracee, space, "dl_iterate_phdr",
             injected_library_address(library, LIST_OBJECTS_SYMBOL),
             injection + offsetof(struct injection, list_objects));
}
