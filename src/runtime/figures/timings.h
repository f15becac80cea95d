/* Works out a request's timings from its spans, alike in the program and in the readers. */
#pragma once

#include <dwell.h>

#define NO_SPAN SIZE_MAX

struct note_sketch {
    size_t span; /* an index, or NO_SPAN for the request itself */
    dwell_timed_note note;
};

struct timings_sketch {
    dwell_timings request; /* its id, name, duration, and what was dropped */
    /* Their names, starts, ends, depths, parts and is_open. Of equal starts, the outer is first. */
    const dwell_timed_span *spans;
    size_t span_count;
    const struct note_sketch *notes;
    size_t note_count;
};

/* One block to free, with copies of all the text. NULL if there is no memory. */
dwell_timings *timings_create(const struct timings_sketch *sketch);
