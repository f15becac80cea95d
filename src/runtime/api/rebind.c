#include "runtime/api/rebind.h"

#include <link.h>
#include <string.h>

#include "runtime/core/machine.h"

struct rebinding_list {
    const struct rebinding *rebindings;
    size_t count;
};

struct import_tables {
    uintptr_t bias;
    uintptr_t tags[DT_JMPREL + 1];
    uintptr_t sealed_start; /* PT_GNU_RELRO, which is read-only after relocation */
    uintptr_t sealed_end;
};

static uintptr_t page_of(uintptr_t address)
{
    return address & -machine_page_size();
}

/* The loader has added the bias, unless the dynamic section is read-only. */
static const void *table_at(const struct import_tables *module, int tag)
{
    uintptr_t address = module->tags[tag];
    return (const void *)(address < module->bias ? address + module->bias : address);
}

static void store(const struct import_tables *module, void **slot, void *value)
{
    uintptr_t page = page_of((uintptr_t)slot);
    bool is_sealed = page >= module->sealed_start && page < module->sealed_end;
    if (is_sealed && SYSTEM_CALL(mprotect, page, machine_page_size(), PROT_READ | PROT_WRITE) != 0)
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_sealed)
        SYSTEM_CALL(mprotect, page, machine_page_size(), PROT_READ);
}

static void rebind_table(const struct import_tables *module, int tag, int size_tag,
                         const struct rebinding_list *list)
{
    const ElfW(Rela) *relocations = table_at(module, tag);
    const ElfW(Sym) *symbols = table_at(module, DT_SYMTAB);
    const char *names = table_at(module, DT_STRTAB);
    for (size_t i = 0; i < module->tags[size_tag] / sizeof *relocations; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        /*
         * Skip a canonical PLT entry. dlsym gave the wrapper that address, so it would call itself.
         */
        if (!machine_relocation_imports(ELF64_R_TYPE(relocations[i].r_info)) || symbol->st_value)
            continue;
        for (size_t j = 0; j < list->count; j++)
            if (strcmp(names + symbol->st_name, list->rebindings[j].name) == 0)
                store(module, (void **)(module->bias + relocations[i].r_offset),
                      list->rebindings[j].replacement);
    }
}

static int rebind_module(struct dl_phdr_info *info, size_t size, void *list)
{
    (void)size;
    struct import_tables module = {.bias = info->dlpi_addr};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = module.bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO) {
            module.sealed_start = page_of(start);
            module.sealed_end = page_of(start + segment->p_memsz);
        }
        if (segment->p_type == PT_DYNAMIC)
            for (const ElfW(Dyn) *entry = (const void *)start; entry->d_tag != DT_NULL; entry++)
                if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL)
                    module.tags[entry->d_tag] = entry->d_un.d_val;
    }
    rebind_table(&module, DT_JMPREL, DT_PLTRELSZ, list);
    rebind_table(&module, DT_RELA, DT_RELASZ, list);
    return 0;
}

void rebind_imports(const struct rebinding *rebindings, size_t count)
{
    dl_iterate_phdr(rebind_module,
                    &(struct rebinding_list){.rebindings = rebindings, .count = count});
}
