/*
 * Keeps the pieces of a continuous recording: each as a file; or, as a flight recorder, the last of
 * them in memory, until something makes them worth writing out.
 *
 * A failure to write, as on a full disk, does not end the recording. The rest of the piece is
 * dropped and counted, since a reader can only pick up at the start of one. The next piece that can
 * be written begins with that count. A flight recorder instead holds on to its pieces and tries
 * again, and has a gap only if they outgrow their bound.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "capture/output/piece_folder.h"
#include "recording/chunk.h"
#include "recording/format.h"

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
    bool has_begun;
    int folder_lock; /* these two descriptors are valid once it has begun, and may be -1 */
    int reserve;     /* a nameless file, whose room is for noting a gap at the very end */
    bool is_within_piece;
    int descriptor;
    char *path; /* of the piece that is being written, or NULL */
    off_t size; /* of its whole chunks */
    uint64_t files;

    struct chunk_gap gap;       /* what was dropped since the last write */
    struct chunk_header newest; /* these two are of the last chunk that was added */
    struct chunk_info newest_info;
    int64_t probe_at_ns;
    /* There is room again, so the piece that is being dropped should end now. */
    atomic_bool wants_cut;

    VECTOR(struct held_piece {
        struct buffer bytes;
        struct chunk_gap contents;
        int64_t begin_ns;
        bool was_written;
    }) held;
    /* The first piece to end from this moment on is written out with those before it. */
    const char *_Atomic reason;
    _Atomic int64_t wanted_at_ns;
    const char *unmet_reason; /* of a writing out that failed */
};

/* A piece of this size is cut early, so that the bound on all of them can be kept. */
static inline uint64_t largest_piece(const struct continuous_options *options)
{
    return options->folder.path ? options->folder.most_bytes / 8 : UINT64_MAX;
}

/* One thread at a time. Only the first chunk can fail, which comes before the program runs. */
struct error *piece_keeper_add(struct piece_keeper *keeper, const struct chunk *chunk,
                               struct text stored);
/* After the last chunk: tries once more to write what is owed, and leaves the folder to others. */
void piece_keeper_finish(struct piece_keeper *keeper);
/* Finishes too, if need be. */
void piece_keeper_deinit(struct piece_keeper *keeper);
