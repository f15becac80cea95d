/* The recorded program's name: all of a command line that may leave the recording. */
#pragma once

#include "recording/chunk.h"

struct program_name {
    char *text;      /* NULL before the first chunk */
    bool is_settled; /* no later chunk will change it */
};

/* Takes a recording's chunks in turn. */
void program_name_update(struct program_name *name, const struct chunk *chunk);
void program_name_deinit(struct program_name *name);
