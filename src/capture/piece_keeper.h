/*
 * Keeps the pieces of a continuous recording: each as a file; or, as a flight recorder, the last of
 * them in memory, until something makes them worth writing out.
 */
#pragma once

#include <stdatomic.h>

#include "capture/piece_folder.h"
#include "recording/chunk.h"

struct continuous_options {
    int64_t period_ns;          /* between cuts; 0: there are none */
    struct piece_folder folder; /* its path is NULL if no pieces are kept */
    int64_t last_ns;            /* not 0 for a flight recorder */
    int64_t slow_ns;
};

/* Zeroed but for its options, it is ready. */
struct piece_keeper {
    const struct continuous_options *options;
    void (*say)(const char *line);
    bool is_within_piece;
    int descriptor;
    char *path;
    VECTOR(struct held_piece {
        int64_t begin_ns;
        struct buffer bytes;
    }) held;
    /* The first piece to end from this moment on is written out with those before it. */
    const char *_Atomic reason;
    _Atomic int64_t wanted_at_ns;
    uint64_t files;
};

/* A piece of this size is cut early, so that the bound on all of them can be kept. */
static inline uint64_t largest_piece(const struct continuous_options *options)
{
    return options->folder.path ? options->folder.most_bytes / 8 : UINT64_MAX;
}

/* One thread at a time. */
struct error *piece_keeper_add(struct piece_keeper *keeper, const struct chunk *chunk,
                               struct text stored);
void piece_keeper_deinit(struct piece_keeper *keeper);
