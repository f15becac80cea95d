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

static void name_slots(const struct elf_file *file, Elf_Scn *section, const GElf_Shdr *header,
                       struct map *names)
{
    Elf_Scn *symbol_section = elf_getscn(file->elf, header->sh_link);
    Elf_Data *symbols = elf_getdata(symbol_section, NULL);
    Elf_Data *relocations = elf_getdata(section, NULL);
    GElf_Shdr symbol_header;
    if (!symbols || !relocations || !gelf_getshdr(symbol_section, &symbol_header))
        return;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        GElf_Sym symbol;
        if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            map_insert(names, relocation.r_offset)->pointer =
                elf_strptr(file->elf, symbol_header.sh_link, symbol.st_name);
    }
}

void symbol_table_add_import_stubs(struct symbol_table *table, const struct elf_file *file)
{
    if (file->header.e_machine != EM_X86_64)
        return;
    CLEANUP(map_deinit) struct map names = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
            name_slots(file, section, &header, &names);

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
                vector_push(&table->symbols, {stub, stub + size,
                                              arena_printf(&table->made_names, "%s@plt", name), 0});
        }
    }
}
