/* Compressed sections, .gnu_debugdata and DWARF packages. An input is a unit's id, then a file. */
#include "fuzz.h"
#include "symbols/mini_debug_info.h"
#include "symbols/split_unit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    struct skeleton skeleton = {.id = cursor_u64(&input)};
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = elf_file_open(&file, file_with(cursor_text(input)));
    if (error) {
        error_free(error);
        return 0;
    }
    CLEANUP(elf_file_deinit) struct elf_file symbols = {.descriptor = -1};
    error_free(mini_debug_info_open(&symbols, &file));

    CLEANUP(dwarf_file_deinit) struct dwarf_file package;
    CLEANUP(dwarf_file_deinit) struct dwarf_file joined = {0};
    Dwarf_Die unit;
    error = dwarf_file_init_sections(&package, &file)
                ?: split_unit_join(&joined, &unit, &package, &skeleton);
    REQUIRE(error ? *error->message : joined.dwarf != NULL);
    error_free(error);
    return 0;
}
