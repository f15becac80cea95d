/* Turns what the preloaded library writes into processes, modules and samples. */
#pragma once

#include "capture/collector.h"
#include "capture/ring_reader.h"

/* Zeroed, it yields nothing. */
struct preload_source {
    struct ring_reader reader;
    struct collector *collector;
};

struct error *preload_source_init(struct preload_source *source, struct collector *collector,
                                  struct event_settings events);
/* True if it should be called again soon. */
bool preload_source_drain(struct preload_source *source);
/* Takes back the rings of threads that have gone. */
void preload_source_sweep(struct preload_source *source);
void preload_source_deinit(struct preload_source *source);
