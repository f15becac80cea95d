/* What each back end has to be told. */
#pragma once

#include "export/fleet/destination.h"
#include "export/fleet/piece.h"

/* Completes a destination that destination_init has begun. */
typedef struct error *destination_setup(struct destination *destination,
                                        const struct fleet_options *options, const char *program);
typedef struct error *piece_encoder(const struct destination *destination,
                                    const struct sent_piece *piece, struct upload_sink sink);

destination_setup pyroscope_set_up;
piece_encoder pyroscope_encode;
destination_setup datadog_set_up;
piece_encoder datadog_encode;
destination_setup otlp_set_up;

/* Pyroscope's and Datadog's own clients retry these. */
static inline bool is_passing_failure(long status)
{
    return status == 408 || status == 429 || status / 100 == 5;
}

enum {
    QUEUED_PROFILES = 64
};
