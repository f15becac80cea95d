/* How a cycle of Go's garbage collector is drawn, in the page and in exports. */
#pragma once

#include "recording/chunk.h"

#define COLLECTOR_TRACK "garbage collector"

/* The first is the cycle, and the others are the pauses within it. */
struct collection_slices {
    size_t count;
    struct {
        const char *name;
        int64_t begin_ns;
        int64_t end_ns;
    } items[3];
};

struct collection_slices collection_slices_of(const struct chunk_collection *collection);
