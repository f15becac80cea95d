/*
 * A step of the build: sets p_align of a library's first loaded segment to 1, for which linkers
 * have no option. It changes nothing in how the library is mapped, but glibc before 2.35 refuses
 * to map it, which src/runtime/gate/gate.c relies on.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    int library = count == 2 ? open(arguments[1], O_RDWR | O_CLOEXEC) : -1;
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (pread(library, &header, sizeof header, 0) != sizeof header)
        header.e_phnum = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(library, &segment, sizeof segment, offset) != sizeof segment ||
            segment.p_type != PT_LOAD)
            continue;
        segment.p_align = 1;
        if (pwrite(library, &segment, sizeof segment, offset) == sizeof segment)
            return 0;
    }
    fputs("lower_alignment: give one 64-bit shared library that can be written\n", stderr);
    return 1;
}
