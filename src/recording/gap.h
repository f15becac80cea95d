/* A stretch of a continuous recording that could not be written, and what was in it. */
#pragma once

#include "recording/chunk.h"

/* The gap that dropping the chunk would leave. */
struct chunk_gap gap_of_chunk(const struct chunk *chunk);
void gap_add(struct chunk_gap *gap, const struct chunk_gap *more);
/* For the recorder and for readers. To free. */
NEVER_NULL char *gap_describe(const struct chunk_gap *gap);
