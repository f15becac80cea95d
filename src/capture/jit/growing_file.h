/*
 * Follows a file that a process appends to. The process may hold its latest bytes back in a buffer
 * of stdio's, for good if it writes no more; and those name its hottest code, which is compiled
 * last. So they are read from its memory.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "unwind/address_space.h"

/* Set the descriptor and the pid, and zero the rest. */
struct growing_file {
    int descriptor;
    pid_t pid;
    uint64_t stream; /* the address of the process's FILE, or 0 */
    uint64_t offset; /* of the first byte that has not been read */
    struct buffer unused;
    int64_t modified_ns; /* on CLOCK_MONOTONIC, and no earlier than the last change */
};

/*
 * Opens a regular file that the process's user owns, and that has changed since the process began.
 * Otherwise -1, and `is_foreign` tells that it is another user's.
 */
int open_file_of_process(pid_t pid, int folder, const char *path, bool *is_foreign);

/* It needs glibc's symbols, and so the thread that unwinds. */
void growing_file_find_stream(struct growing_file *file, const struct address_space *space);
/* Adds up to `most` bytes to `unused`. True if that is all there is. */
bool growing_file_read(struct growing_file *file, size_t most);
void growing_file_use(struct growing_file *file, size_t size);
void growing_file_deinit(struct growing_file *file);
