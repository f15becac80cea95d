/* What `dwell record --listen` serves: /metrics for Prometheus, and /debug/pprof as Go has it. */
#pragma once

#include "export/fleet/options.h"
#include "recording/chunk.h"

struct endpoints;

struct recorded_kinds {
    bool cpu;
    bool waits;
    bool heap;
    bool metrics;
};

/* Binds the port and starts no thread, so a fork may follow. Without --listen it gives NULL. */
struct error *endpoints_create(const struct fleet_options *options, const char *default_service,
                               struct recorded_kinds recorded, struct endpoints **result);
/* `start_ns` is the recording's start, on the monotonic clock. */
struct error *endpoints_start(struct endpoints *endpoints, int64_t start_ns);
const char *endpoints_url(const struct endpoints *endpoints);
/* Every chunk, in the file's order, with its header. */
void endpoints_add_chunk(struct endpoints *endpoints, const struct chunk *chunk,
                         struct text stored);
/* Answers those that wait with what there is, and closes the port. */
void endpoints_finish(struct endpoints *endpoints);
/* Takes NULL. */
void endpoints_destroy(struct endpoints *endpoints);
