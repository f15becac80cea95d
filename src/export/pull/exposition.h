/* The running processes' metrics, in Prometheus's text format. */
#pragma once

#include "base/map.h"
#include "export/fleet/options.h"
#include "recording/chunk.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    struct buffer common_labels;
    struct map processes; /* pid to struct exposed_process */
};

/* Fails for a tag that cannot be a label. */
struct error *exposition_init(struct exposition *exposition, const struct fleet_options *options,
                              const char *default_service);
void exposition_add_chunk(struct exposition *exposition, const struct chunk *chunk);
void exposition_write(const struct exposition *exposition, struct buffer *out);
void exposition_deinit(struct exposition *exposition);
