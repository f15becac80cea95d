/* Turns what the preloaded library writes into processes, modules and samples. */
#pragma once

#include "capture/session/call_source.h"
#include "capture/session/unfollowed.h"

/* It yields nothing until its reader has a session. */
struct preload_source {
    struct ring_reader reader;
    struct collector *collector;
    struct call_source *calls; /* or NULL */
    struct refusals refusals;
    struct unfollowed unfollowed;
};

void preload_source_init(struct preload_source *source, struct collector *collector);
/* True if it should be called again soon. */
bool preload_source_drain(struct preload_source *source);
/* For a record that holds a wire_module. */
void preload_source_add_module(struct preload_source *source, struct process *process,
                               const struct ring_record *record, struct cursor *bytes);
/* Says again what is in use, as a piece has to make sense alone. */
void preload_source_begin_piece(struct preload_source *source);
/* Takes back the rings of threads that have gone, and names the programs that were not followed. */
void preload_source_sweep(struct preload_source *source, bool is_last);
void preload_source_deinit(struct preload_source *source);
