/* One piece of a recording, made ready for the back ends that take profiles. */
#pragma once

#include "export/service_profile.h"
#include "timeline/metric_series.h"

struct sent_piece {
    int64_t begin_ns; /* these two since the Unix epoch */
    int64_t end_ns;
    struct buffer profiles[PROFILE_KINDS]; /* gzipped; empty if that kind is not recorded */
    struct metric_history metrics;
};

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks);
void sent_piece_deinit(struct sent_piece *piece);
