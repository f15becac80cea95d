/* What each reader of another tool's file is given. */
#pragma once

#include "base/file.h"
#include "recording/writer.h"

enum import_depth {
    IMPORT_EVERYTHING,
    IMPORT_SAMPLES, /* which is all that a profile needs */
    /* Nor need goroutines and requests be told apart, of which there can be millions. */
    IMPORT_STACKS,
};

struct import_job {
    const struct input *input;
    enum import_depth depth;
    /* Since the Unix epoch. It stands for the end of a file that does not say when it was made. */
    int64_t saved_ns;
    struct recording_packer packer;
};
