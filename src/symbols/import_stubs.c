#include "symbols/import_stubs.h"

#include "base/map.h"
#include "symbols/symbol_table.h"

void symbol_table_add_import_stubs(struct symbol_table *table, const struct elf_file *file)
{
    CLEANUP(map_deinit) struct map names = {0};
    elf_each (entry, file->elf, ELF_RELOCATIONS) {
        const char *name = GELF_R_SYM(entry.relocation.r_info) ? elf_relocation_name(&entry) : "";
        if (*name)
            map_insert(&names, entry.relocation.r_offset)->pointer = (void *)name;
    }

    GElf_Shdr header;
    static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got"};
    for (size_t i = 0; i < COUNT_OF(stub_sections); i++) {
        if (!elf_file_section(file, stub_sections[i], &header) ||
            header.sh_size > cursor_left(&file->bytes))
            continue;
        struct import_stub stub;
        for (uint64_t offset = 0; offset < header.sh_size; offset += stub.size) {
            uint64_t start = header.sh_addr + offset;
            stub = import_stub_at(file, &header, start);
            const char *name = stub.slot ? map_pointer(&names, stub.slot) : NULL;
            if (name)
                vector_push(&table->symbols,
                            {.start = start,
                             .end = start + stub.size,
                             .name = arena_printf(&table->made_names, "%s@plt", name),
                             .obscurity = 0});
        }
    }
}
