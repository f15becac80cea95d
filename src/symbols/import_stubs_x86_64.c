#include <inttypes.h>

#include "base/map.h"
#include "symbols/symbol_table.h"

enum {
    USUAL_STUB_SIZE = 16
};

/* The table slot that a stub of the form "[endbr64] [bnd] jmp *slot(%rip)" jumps through, or 0. */
static uint64_t slot_of_stub(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address);
    const uint8_t *start = code.at;
    if (text_starts_with(cursor_text(code), "\xf3\x0f\x1e\xfa"))
        cursor_take(&code, 4);
    if (text_starts_with(cursor_text(code), "\xf2"))
        cursor_take(&code, 1);
    if (cursor_u16(&code) != 0x25ff)
        return 0;
    int32_t displacement = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : address + (uint64_t)(code.at - start + displacement);
}

static void name_slots(const struct elf_file *file, struct map *names)
{
    elf_each (entry, file->elf, ELF_RELOCATIONS) {
        uint64_t type = GELF_R_TYPE(entry.relocation.r_info);
        const char *name = type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT
                               ? elf_relocation_name(&entry)
                               : "";
        if (*name)
            map_insert(names, entry.relocation.r_offset)->pointer = (void *)name;
    }
}

void symbol_table_add_import_stubs(struct symbol_table *table, const struct elf_file *file)
{
    if (file->header.e_machine != EM_X86_64)
        return;
    CLEANUP(map_deinit) struct map names = {0};
    name_slots(file, &names);

    GElf_Shdr header;
    static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got"};
    for (size_t i = 0; i < COUNT_OF(stub_sections); i++) {
        if (!elf_file_section(file, stub_sections[i], &header) ||
            header.sh_size > cursor_left(&file->bytes))
            continue;
        uint64_t size = header.sh_entsize == 8 ? 8 : USUAL_STUB_SIZE;
        for (uint64_t offset = 0; offset < header.sh_size; offset += size) {
            uint64_t stub = header.sh_addr + offset;
            const char *name = map_pointer(&names, slot_of_stub(file, stub));
            if (name)
                vector_push(&table->symbols,
                            {.start = stub,
                             .end = stub + size,
                             .name = arena_printf(&table->made_names, "%s@plt", name),
                             .obscurity = 0});
        }
    }
}
