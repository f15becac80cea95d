/*
 * Gives a batch's waits their tags.
 *
 * A lock's symbol, and whether a futex is a lock at all, can be told only from names, which the
 * drain thread has no time to read. So until the batch is symbolized, a wait's `tags` is the number
 * of a draft.
 */
#pragma once

#include "capture/waits/wait_site.h"

/* In nanoseconds. The thread that symbolizes adds to them, so read them when it has ended. */
struct wait_totals {
    int64_t by_kind[WAIT_KINDS];
    int64_t for_work; /* of those, what may be idle: see wait_may_be_for_work */
    int64_t without_stack;
};

struct wait_tags;

/* For the waits of that stream. The batch owns the result. */
NEVER_NULL struct wait_tags *wait_tags_attach(struct batch *batch, uint32_t stream,
                                              struct wait_totals *totals);
/* `site` may be NULL, for a wait that has only its kind. Its tags will follow `goroutine_tags`. */
uint32_t wait_tags_draft(struct wait_tags *tags, enum wait_kind kind, const struct wait_site *site,
                         uint32_t stack, uint32_t goroutine_tags);
uint32_t wait_tags_goroutine_of(const struct wait_tags *tags, uint32_t draft);
/* On the drain thread, before the batch is handed over. */
void wait_tags_name_sockets(struct wait_tags *tags, struct socket_names *sockets);
