/* Whole-file input, and output that appears complete or not at all. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/mapped_files.h"

#define AUTO_CLOSE CLEANUP(close_pointee)
void close_pointee(const int *descriptor);

/* Appends what is left of the descriptor. Fails, with errno set, past `limit` bytes (EFBIG). */
bool read_to_end(int descriptor, size_t limit, struct buffer *contents);
/* For small files, such as those in /proc. False with errno set. */
bool read_file(const char *path, size_t limit, struct buffer *contents);
bool write_fully(int descriptor, const void *bytes, size_t size);
/* Takes back a write that failed part-way. A pipe or a device keeps it. Keeps errno. */
void discard_after(int descriptor, off_t size);
/* With symbolic links resolved, also if only its folder exists. To free. */
NEVER_NULL char *resolve_path(const char *path);

enum {
    OWNER_ONLY = 0600,        /* the mode of every file that dwell writes */
    MAX_STREAM_SIZE = 1 << 30 /* of what has to be copied into memory: a pipe, or a download */
};

/* A regular file is mapped, so what is read from it needs mapped_files_verify. A pipe is copied. */
struct input {
    struct text bytes;
    struct buffer copy;
    struct mapped_files *mapped; /* or NULL */
};

/* "-" is standard input. */
struct error *input_init(struct input *input, const char *path, enum change_check check);
/* Copies a mapped input into memory, where no change to its files can reach it. */
struct error *input_copy(struct input *input);
/* Lets the memory behind the first bytes go. They can still be read. */
void input_forget(const struct input *input, size_t length);
void input_deinit(struct input *input);

/* These refuse to write to a file that the process reads: see files_read.h. */
struct error *check_replaceable(const char *path);
struct error *check_standard_output(void);

/* A new file beside the one that it will replace. Devices and pipes are written directly. */
struct staged_file {
    int descriptor;
    char *path;           /* with symbolic links resolved */
    char *temporary_path; /* NULL once published, or when writing directly */
};

struct error *staged_file_init(struct staged_file *file, const char *path);
struct error *staged_file_publish(struct staged_file *file);
/* Removes the file unless it was published. */
void staged_file_deinit(struct staged_file *file);

/* Writes to the first free name of PREFIX001SUFFIX, PREFIX002SUFFIX and so on, which is to free. */
struct error *write_numbered_file(const char *prefix, const char *suffix, struct text bytes,
                                  char **path);

/* Output of any length, in bounded memory. Add to `pending`, and call output_flow now and then. */
struct output {
    struct buffer pending;
    struct staged_file file; /* zeroed for standard output */
    bool is_standard_error;  /* and not standard output */
    struct error *error;
};

/* True for NULL and "-". */
bool output_is_standard(const char *path);
/* To the path, or to standard output. */
struct error *output_init(struct output *output, const char *path);
/* False once a write has failed. */
bool output_flow(struct output *output);
void output_flush(struct output *output);
struct error *output_finish(struct output *output);
void output_deinit(struct output *output);
/* All of those in one. */
struct error *write_output(const char *path, struct text bytes);
