/* Those that a running recording is sent to, and those that pull from it. */
#pragma once

#include "cli/record_options.h"

struct back_ends {
    struct fleet *fleet; /* either may be NULL */
    struct endpoints *endpoints;
};

/* Starts no thread, so a fork may follow. From then on it takes chunks, until it is freed. */
struct error *back_ends_init(struct back_ends *back_ends, const struct record_request *request);
struct error *back_ends_start(struct back_ends *back_ends, int64_t start_ns);
/* For a recorder_listener. */
void back_ends_add_chunk(void *back_ends, const struct chunk *chunk, struct text stored);
void back_ends_say_notices(struct back_ends *back_ends);
void back_ends_finish(struct back_ends *back_ends);
void back_ends_deinit(struct back_ends *back_ends);
