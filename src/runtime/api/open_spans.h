/*
 * The set of recorded spans that are open, so that ending one twice, from any thread, writes only
 * one event. It is empty in a forked child, as the parent ends those spans. Signal-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns the span's slot, or 0 if too many are open. */
uint32_t open_spans_add(uint64_t id);
bool open_spans_has(uint32_t slot, uint64_t id);
/* False if it has ended already. */
bool open_spans_remove(uint32_t slot, uint64_t id);
