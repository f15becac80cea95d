/* Sends a running recording to the back ends that the user names. */
#pragma once

#include "base/file.h"
#include "export/fleet/options.h"
#include "recording/chunk.h"

struct fleet;

/* Starts no thread, so a fork may follow. With no back end named, the result is NULL. */
struct error *fleet_create(const struct fleet_options *options, const char *program,
                           struct fleet **result);
/* The threads inherit the caller's blocked signals. */
struct error *fleet_start(struct fleet *fleet);
/* Every chunk, in the file's order, with its header. It copies or drops, and never waits. */
void fleet_add_chunk(struct fleet *fleet, const struct chunk *chunk, struct text stored);
/* A line for the user, to free, or NULL. Any thread may call it. */
char *fleet_take_notice(struct fleet *fleet);
/* Waits a bounded time for the last uploads, and leaves a summary among the notices. */
void fleet_finish(struct fleet *fleet);
/* Takes NULL. */
void fleet_destroy(struct fleet *fleet);
