/* What the fuzz targets share. Each aborts on a crash, a leak, or malformed output. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/cursor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

/* The path of a file in memory, which has these bytes until the next call. */
char *file_with(struct text bytes);

enum {
    SEGMENT_ADDRESS = 0x10000
};

/* The same for an executable, marked as Go's, whose one segment has the bytes. */
char *binary_with(const uint8_t *data, size_t size);

enum output_shape {
    ANY_BYTES,
    TERMINAL_TEXT, /* no control characters but line ends and tabs */
    JSON_LINES,
    ONE_JSON_VALUE,
};

void require_shape(struct text output, enum output_shape shape);

/* Every chunk decodes, and its events and samples can be read. */
void require_intact_recording(struct text bytes);

struct reading {
    int (*command)(char **arguments);
    enum output_shape shape;
    const char *options; /* with spaces between */
};

/* Runs the command on the bytes, and checks its status and what it printed. */
void run_reading(struct reading reading, struct text bytes);
/* Runs one of dwell pprof's reports, which `choice` picks. */
void run_some_report(size_t choice, struct text bytes);
