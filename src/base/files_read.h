/*
 * The files that this process has read or is going to read, so that it never replaces one. They
 * are known by device and inode, which links and other spellings of a path do not change.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Any thread may call these. They pass over what is no regular file, or cannot be found. */
void files_read_add(const struct stat *status);
void files_read_add_descriptor(int descriptor);
/* NULL is no file. */
void files_read_add_path(const char *path);
/* Likewise, but "-" is standard input. */
void files_read_add_source(const char *source);
bool files_read_has(const struct stat *status);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
