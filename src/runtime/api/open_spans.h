/*
 * The recorded spans that have not ended, so that each ends once, on whichever thread. A forked
 * child has none: they are its parent's to end. Signal-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns its place, or 0 if too many are open. */
uint32_t open_spans_add(uint64_t id);
bool open_spans_has(uint32_t place, uint64_t id);
/* False if it has ended already. */
bool open_spans_remove(uint32_t place, uint64_t id);
