/* Follows which spans are open on a thread, to label its samples with them. */
#pragma once

#include "base/map.h"
#include "capture/collect/batch.h"

/* A sample in the current batch, which waits for its thread's events to be read up to it. */
struct unlabelled_sample {
    struct sample_place place;
    bool is_heap; /* the place's index is then among the heap's events */
    int64_t time_ns;
    uint64_t position; /* in the ring of events, if the thread took the sample itself */
};

struct sample_queue {
    VECTOR(struct unlabelled_sample) samples;
    size_t next;
};

enum {
    MAX_LABEL_DEPTH = 256 /* past it, the outer half is forgotten */
};

struct labelled_span {
    uint64_t key; /* a scope's site, or another span's id */
    char *name;   /* NULL if it has a site */
    uint32_t site;
    uint64_t request;
};

static inline bool is_scope(const struct labelled_span *span)
{
    return span->key == span->site;
}

struct span_labels {
    VECTOR(struct labelled_span) open;
    uint64_t request;
    struct sample_queue by_time;
    struct sample_queue by_position;
};

/* What the labels of all threads share. */
struct label_context {
    struct batch *batch;
    struct text (*name_site)(void *context, uint32_t site);
    void *site_context;
    struct map ended_elsewhere; /* a span's id to the time at which another thread ended it */
};

void span_labels_make_room(struct span_labels *labels);
/* Takes out the newest with this key. */
void span_labels_remove(struct span_labels *labels, uint64_t key);
/* Takes out that many scopes, the newest first. */
void span_labels_drop_scopes(struct span_labels *labels, uint64_t count);
void span_labels_drop_ended(struct span_labels *labels, const struct label_context *context,
                            int64_t time_ns);
/* Labels the next sample of the queue with what is open now. */
void span_labels_apply(struct span_labels *labels, struct sample_queue *queue,
                       const struct label_context *context);
void span_labels_deinit(struct span_labels *labels);

static inline const struct unlabelled_sample *sample_queue_peek(const struct sample_queue *queue)
{
    return queue->next < queue->samples.count ? &queue->samples.items[queue->next] : NULL;
}

/* It takes the name. */
static inline void span_labels_push(struct span_labels *labels, uint64_t key, uint32_t site,
                                    char *name)
{
    if (labels->open.count == labels->open.capacity)
        span_labels_make_room(labels);
    labels->open.items[labels->open.count++] =
        (struct labelled_span){.key = key, .name = name, .site = site, .request = labels->request};
}

static inline void span_labels_end_scope(struct span_labels *labels, uint32_t site)
{
    if (labels->open.count && vector_last(&labels->open).key == site)
        labels->open.count--;
    else
        span_labels_remove(labels, site);
}
