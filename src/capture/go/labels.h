/* Reads the labels that runtime/pprof has given a goroutine. */
#pragma once

#include "capture/go/go_process.h"

/* Zeroed, it is empty. A set of labels never changes, and keeps its address until it is freed. */
struct label_cache {
    struct map sets; /* by address */
    uint32_t collections;
};

/*
 * The set at the address, which may be 0, as pairs for struct goroutine_tags. They last until the
 * next call. A set that cannot be read gives the tag TAG_LABELS.
 */
struct text go_labels_read(struct label_cache *cache, const struct go_process *process,
                           uint64_t address);
#define UNKNOWN_LABELS ((struct text){TAG_LABELS "\0unknown", sizeof TAG_LABELS "\0unknown"})
/* For a set that may have been freed before it was read. */
void label_cache_forget(struct label_cache *cache, uint64_t address);
void label_cache_deinit(struct label_cache *cache);
