/*
 * Files mapped side by side for reading, which others may overwrite or cut meanwhile.
 *
 * A mapping is no snapshot. After `cp other file` it shows the other file's bytes, and touching a
 * page beyond the new end raises SIGBUS. A copy would be safe, but a recording can be larger than
 * memory. Size and modification time cannot decide either, as a recording that is still being
 * written grows, and that changes none of the bytes that are mapped. So:
 *
 * - A handler for SIGBUS puts zeroes in place of a file that was cut, and the read goes on.
 * - Each file's checksum, and its first and last bytes, are noted when it is mapped.
 * - A reader that prints as it goes compares the first and last bytes after each part that it has
 *   read. That takes no system call, and finds a cut, or a write that began at the start.
 * - Every reader has the checksum compared before it calls its result good. That is skipped while
 *   the file's status-change time and size are as they were.
 *
 * A reader of a small part of a recording cannot afford a checksum of all of it, and goes by the
 * ends alone. What it reads has checksums of its own.
 *
 * Parsers are handed plain bytes, so the checks find the file by address. They pass for bytes that
 * are not mapped here. Any thread may make them.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct mapped_files;

enum change_check {
    CHECK_EVERY_BYTE,
    CHECK_ENDS_ONLY,
};

/* What a file of this size takes of the room: whole pages. The rest of the last is zeroes. */
size_t mapped_size(size_t file_size);
struct error *mapped_files_create(size_t room, enum change_check check,
                                  struct mapped_files **result);
/* Maps the file's first `size` bytes after those that were added before. `size` is not 0. */
struct error *mapped_files_add(struct mapped_files *files, const char *path, int descriptor,
                               size_t size);
struct text mapped_files_bytes(const struct mapped_files *files);
void mapped_files_destroy(struct mapped_files *files);

/* For a file that a library has mapped: pages that are cut from it read as zeroes. */
void mapping_guard_add(struct text bytes);
void mapping_guard_remove(const char *start);

/* NULL if the address is in none. */
struct mapped_files *mapped_files_at(const char *address);
/* Takes bytes that have been read out of the process's memory. They can still be read again. */
void mapped_files_set_aside(struct text bytes);
/* The quick check, of the file that holds the address. `files` may be NULL. */
struct error *mapped_files_check_ends(struct mapped_files *files, const char *address);
/* The full check, of every file that holds some of the bytes. */
struct error *mapped_files_verify(struct text bytes);
