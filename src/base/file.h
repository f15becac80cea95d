/* Whole-file input, and output that appears complete or not at all. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

#define AUTO_CLOSE CLEANUP(close_pointee)
void close_pointee(const int *descriptor);

/* Appends what is left of the descriptor. Fails, with errno set, past `limit` bytes (EFBIG). */
bool read_to_end(int descriptor, size_t limit, struct buffer *contents);
/* For small files, such as those in /proc. False with errno set. */
bool read_file(const char *path, size_t limit, struct buffer *contents);
bool write_fully(int descriptor, const void *bytes, size_t size);

enum {
    MAX_STREAM_SIZE = 1 << 30 /* of what has to be copied into memory: a pipe, or a download */
};

/* A regular file is mapped; a pipe is read into memory. */
struct input {
    struct text bytes;
    struct buffer copy;
    bool mapped;
};

/* "-" is standard input. */
struct error *input_init(struct input *input, const char *path);
/* Lets the memory behind the first bytes go. They can still be read. */
void input_forget(const struct input *input, size_t length);
void input_deinit(struct input *input);

/* A new file beside the one that it will replace. Devices and pipes are written directly. */
struct staged_file {
    int descriptor;
    char *path;           /* with symbolic links resolved */
    char *temporary_path; /* NULL once published, or when writing directly */
};

struct error *staged_file_init(struct staged_file *file, const char *path, mode_t mode);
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

/* To the path, or to standard output if that is NULL or "-". */
struct error *output_init(struct output *output, const char *path, mode_t mode);
/* False once a write has failed. */
bool output_flow(struct output *output);
void output_flush(struct output *output);
struct error *output_finish(struct output *output);
void output_deinit(struct output *output);
/* All of those in one. */
struct error *write_output(const char *path, struct text bytes);
