/* The iterator, on this test's own binary. */
#include "unit.h"

#include <sys/auxv.h>

#include "symbols/elf_file.h"

TEST(each_table_has_what_the_linker_wrote)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    assert_null(elf_file_open(&file, "/proc/self/exe"));
    size_t segments = 0, texts = 0, mains = 0, dynamic_mains = 0, imports = 0, needed = 0;
    elf_each (entry, file.elf, ELF_SEGMENTS)
        assert_int_equal(entry.index, segments++);
    assert_int_equal(segments, getauxval(AT_PHNUM));
    elf_each (entry, file.elf, ELF_SECTIONS) {
        texts += strcmp(elf_section_name(&entry), ".text") == 0;
        assert_string_not_equal(elf_section_name(&entry), ".bss");
    }
    elf_each (entry, file.elf, ELF_SYMBOLS)
        mains += strcmp(elf_symbol_name(&entry), "main") == 0;
    elf_each (entry, file.elf, ELF_SYMBOLS, .only_section = ".dynsym")
        dynamic_mains += strcmp(elf_symbol_name(&entry), "main") == 0;
    elf_each (entry, file.elf, ELF_RELOCATIONS)
        imports += strcmp(elf_relocation_name(&entry), "getauxval") == 0;
    elf_each (entry, file.elf, ELF_DYNAMIC)
        needed += entry.dynamic.d_tag == DT_NEEDED;
    assert_true(texts == 1 && mains == 1 && !dynamic_mains && imports == 1 && needed > 1);
}

TEST(what_is_missing_is_empty)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    assert_null(elf_file_open(&file, "/proc/self/exe"));
    elf_each (entry, file.elf, ELF_SYMBOLS, .only_section = ".text")
        fail();
    for (enum elf_table table = ELF_SEGMENTS; table <= ELF_DYNAMIC; table++)
        elf_each (entry, NULL, table)
            fail();
}

RUN_TESTS(cmocka_unit_test(each_table_has_what_the_linker_wrote),
          cmocka_unit_test(what_is_missing_is_empty))
