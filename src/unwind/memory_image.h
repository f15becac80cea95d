/* Makes an ELF file again from what a process has loaded of it. */
#pragma once

#include "base/buffer.h"
#include "symbols/elf_file.h"

struct memory_reader {
    /* False unless all the bytes were read. */
    bool (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
};

/* False with errno set: ESRCH if the process has gone, EPERM if it may not be read. */
bool process_memory_read(pid_t pid, uint64_t address, void *bytes, size_t size);
/* `pid` must outlive the reader. */
struct memory_reader process_memory_reader(const pid_t *pid);

/* Of the binary whose ELF header is at the address. A descriptor, or -1. */
int memory_image_rebuild(struct memory_reader memory, uint64_t header_address);
