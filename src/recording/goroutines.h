/* How goroutines are stored. docs/recording-format.md has more. */
#pragma once

#include "recording/chunk.h"

/*
 * The samples of this stream do not add up over time. Those of one process that have the same time
 * are a census, which replaces the one before. One with no weight says that the process has ended.
 */
#define GOROUTINE_STREAM_NAME "goroutine"
#define GOROUTINE_SAMPLE_TYPE ((struct sample_type){.name = GOROUTINE_STREAM_NAME, .unit = "count"})
/* A process has a census in every chunk, and so at least this often. */
#define LONGEST_CENSUS_GAP_NS INT64_C(5000000000)

#define TAG_GOROUTINE "goroutine"
#define TAG_CREATED_BY "created_by"
#define TAG_STATE "state"
#define TAG_TRACED_CALL "traced_call"
#define TAG_LABELS "labels" /* "unknown", if the program's own could not be told */

enum {
    MAX_GOROUTINE_LABELS = 20 /* with dwell's own tags, at most CHUNK_MAX_TAGS */
};
