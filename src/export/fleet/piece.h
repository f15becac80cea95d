/* One piece of a recording, made ready for the back ends that take profiles. */
#pragma once

#include "export/service_profile.h"
#include "timeline/metric_series.h"

struct sent_piece {
    struct text chunks;
    int64_t begin_ns; /* these two since the Unix epoch */
    int64_t end_ns;
    struct profile_names recorded;
    struct metric_history metrics;
};

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks);
/* Initialises the profile. */
struct error *sent_piece_read(const struct sent_piece *piece, const char *name,
                              struct profile *profile);
void sent_piece_deinit(struct sent_piece *piece);
