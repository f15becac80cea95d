/* One piece of a recording, made ready for the back ends that take profiles. */
#pragma once

#include "export/service_profile.h"
#include "timeline/metric_series.h"

struct sent_piece {
    int64_t begin_ns; /* these two since the Unix epoch */
    int64_t end_ns;
    struct profile_names recorded;
    struct buffer profiles[MAX_SAMPLE_STREAMS + 1]; /* beside those, gzipped */
    struct metric_history metrics;
};

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks);
void sent_piece_deinit(struct sent_piece *piece);
