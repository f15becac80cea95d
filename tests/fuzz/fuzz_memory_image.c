/* Rebuilding a binary from a process's memory. An input is that memory, from the ELF header on. */
#include "fuzz.h"
#include "symbols/symbol_table.h"
#include "unwind/memory_image.h"

enum {
    ADDRESS = 0x10000000
};

static bool read_input(const void *input, uint64_t address, void *bytes, size_t size)
{
    struct cursor rest = cursor_from(*(const struct cursor *)input, address - ADDRESS);
    cursor_copy(&rest, bytes, size);
    return !rest.failed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    struct memory_reader memory = {.read = read_input, .context = &input};
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = elf_file_init(&file, memory_image_rebuild(memory, ADDRESS));
    CLEANUP(symbol_table_deinit) struct symbol_table table = {0};
    if (!error) {
        symbol_table_add_file(&table, &file);
        symbol_table_add_import_stubs(&table, &file);
    }
    error_free(error);
    return 0;
}
