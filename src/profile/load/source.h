/* Opens what a command line names: a file, a recording's pieces, or a URL. */
#pragma once

#include "import/import.h"
#include "profile/load/fetch.h"

struct source_opening {
    const struct fetch_options *fetch;
    void (*announce)(const char *line);
    enum change_check check;
    enum import_depth depth;
};

/* Fills a zeroed input. Several names are the pieces of one recording. */
struct error *source_open(struct input *input, const char *const *names, size_t count,
                          struct source_opening opening);
