/* Turns what the preloaded library writes into processes, modules and samples. */
#pragma once

#include "capture/session/call_source.h"

/* It yields nothing until its reader has a session. */
struct preload_source {
    struct ring_reader reader;
    struct collector *collector;
    struct call_source *calls; /* or NULL */
};

/* True if it should be called again soon. */
bool preload_source_drain(struct preload_source *source);
/* For a record that holds a wire_module. */
void preload_source_add_module(struct preload_source *source, struct process *process,
                               const struct ring_record *record, struct cursor *bytes);
/* Takes back the rings of threads that have gone. */
void preload_source_sweep(struct preload_source *source);
void preload_source_deinit(struct preload_source *source);
