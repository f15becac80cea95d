/* An open ELF file. Addresses here are the file's own, before any load bias. */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/error.h"
#include "symbols/elf_iterator.h"

enum {
    BUILD_ID_MAX_BYTES = 64
};

struct elf_segment {
    uint64_t start;
    uint64_t end; /* of the part that is in the file */
    uint64_t memory_end;
    uint64_t file_offset;
    bool executable;
    bool writable;
};

/* One thread at a time may use it: libelf loads parts lazily. */
struct elf_file {
    int descriptor;    /* -1 where descriptors are scarce: see elf_file_reopen */
    char *opened_path; /* in place of the descriptor, or NULL */
    bool is_copy;      /* `bytes` are in our own memory, where no change to the file reaches them */
    struct stat status;
    Elf *elf;
    GElf_Ehdr header;
    struct cursor bytes;
    VECTOR(struct elf_segment) segments;
    uint64_t eh_frame_header; /* an address, or 0 */
    bool has_interpreter;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1]; /* hexadecimal, or empty */
};

/* A descriptor for a regular file, or -1 with errno set. */
int elf_open_path(const char *path);
/* A descriptor for a file in memory with these bytes, or -1. */
int elf_open_bytes(const void *bytes, size_t size);
/* Takes the descriptor, which may be -1 with errno set. Deinitialise after a failure too. */
struct error *elf_file_init(struct elf_file *file, int descriptor);
/* The same, for a file that may be overwritten. It is copied, if it is small enough. */
struct error *elf_file_init_copy(struct elf_file *file, int descriptor);
struct error *elf_file_open(struct elf_file *file, const char *path);
void elf_file_deinit(struct elf_file *file);
/* Closes the descriptor if more than `percent` of those that we may have are in use. */
void elf_file_spare_descriptor(struct elf_file *file, unsigned percent);
/* A new descriptor for the same bytes, or -1. Any thread may call it. */
int elf_file_reopen(const struct elf_file *file);

/* From the address to the end of its segment; a failed cursor if the file does not hold it. */
struct cursor elf_file_at(const struct elf_file *file, uint64_t address);
/* A pointer stored at the address, as the loader would relocate it with a bias of 0. */
uint64_t elf_file_pointer_at(const struct elf_file *file, uint64_t address);
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* The executable segment that a mapping of these bytes of the file shows, or NULL. */
const struct elf_segment *elf_file_code_at_offset(const struct elf_file *file, uint64_t offset,
                                                  uint64_t length);
/* From the first address that is loaded to past the last. */
struct elf_segment elf_file_extent(const struct elf_file *file);
/* A program that no dynamic loader starts. */
bool elf_file_is_static(const struct elf_file *file);
/* The file has been written to since it was opened. */
bool elf_file_has_changed(const struct elf_file *file);
/* Of a copy: the file has changed, and not merely in its times. */
bool elf_file_differs_from_copy(const struct elf_file *file);
/* It has changed and there is no copy, so `bytes` are no longer those of the program. */
bool elf_file_was_overwritten(const struct elf_file *file);

void build_id_format(char *hexadecimal, const uint8_t *bytes, size_t size);
