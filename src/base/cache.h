/*
 * Keeps what is slow to work out between runs, in ~/.cache/dwell/symbols. The folder is its owner's
 * alone, bounded, and safe to delete at any time. An entry has a checksum, so a damaged one is only
 * a miss, as is every other failure.
 */
#pragma once

#include "base/text.h"

/* The key must change with all that the entry depends on. A miss has a NULL start. */
struct text cache_map(struct text key);
/* Takes a miss too. */
void cache_unmap(struct text entry);
void cache_store(struct text key, struct text entry);
