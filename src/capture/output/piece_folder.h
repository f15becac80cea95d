/* A folder of recordings that are named by their time, of which only the newest are kept. */
#pragma once

#include "base/error.h"

struct piece_folder {
    const char *path;
    uint64_t most_files;
    uint64_t most_bytes;
};

/* Makes the folder if it is not there. */
struct error *piece_folder_prepare(const struct piece_folder *folder);
/*
 * Keeps other recorders out, which would delete this one's files, until `*lock` is closed. Call it
 * again before each file: a folder that was deleted to free the disk is made anew. `*lock` starts
 * as -1. False with errno set, to EWOULDBLOCK if the folder is another's.
 */
bool piece_folder_lock(const struct piece_folder *folder, int *lock);
/* The path for a file that begins at that wall time. To free. */
NEVER_NULL char *piece_folder_name(const struct piece_folder *folder, int64_t wall_ns);
/* Deletes the oldest recordings with such names, until so many more files and bytes would fit. */
void piece_folder_make_room(const struct piece_folder *folder, uint64_t files, uint64_t size);
