/*
 * Labels a goroutine's samples with the request and span that it was in. A thread's samples are
 * labelled as its ring is read, but a goroutine has a ring only while it is inside a root, and its
 * waits are booked long after they began. So what each goroutine did lately is kept.
 */
#pragma once

#include "base/map.h"
#include "capture/collect/batch.h"

/* Zeroed, it knows nothing. */
struct goroutine_labels {
    /* A ring, by the number of the change. */
    VECTOR(struct goroutine_change {
        uint64_t previous; /* the number of the goroutine's change before this one, or 0 */
        int64_t time_ns;
        uint64_t request;
        const char *span; /* or NULL */
    }) changes;
    uint64_t change_count;
    struct map latest; /* by process and goroutine: the number of its last change */
};

/* The span's name must last as long as the recording. */
void goroutine_labels_note(struct goroutine_labels *labels, pid_t pid, uint64_t goroutine,
                           struct goroutine_change change);
/* Labels the samples that the batch has got since the last time. */
void goroutine_labels_apply(const struct goroutine_labels *labels, struct batch *batch);
void goroutine_labels_deinit(struct goroutine_labels *labels);
