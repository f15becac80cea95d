#include "capture/events/goroutine_labels.h"

enum {
    /* Most of a second's worth, at 100,000 requests a second. */
    KEPT_CHANGES = 1 << 17,
};

static const struct goroutine_change *change_numbered(const struct goroutine_labels *labels,
                                                      uint64_t number)
{
    return number && labels->change_count - number < KEPT_CHANGES
               ? &labels->changes.items[(number - 1) % KEPT_CHANGES]
               : NULL;
}

/* A request that hangs must keep its label, however many others come and go. */
static void renew_or_forget(struct goroutine_labels *labels)
{
    struct map latest = {0};
    AUTO_VECTOR VECTOR(struct map_entry) lasting = {0};
    map_each (entry, &labels->latest) {
        const struct goroutine_change *change = change_numbered(labels, entry->number);
        if (change && labels->change_count - entry->number < KEPT_CHANGES / 2)
            map_insert(&latest, entry->key)->number = entry->number;
        else if (change && change->request)
            vector_push(&lasting, *entry);
    }
    vector_each (entry, &lasting) {
        const struct goroutine_change *change = change_numbered(labels, entry->number);
        if (!change)
            continue;
        labels->changes.items[labels->change_count++ % KEPT_CHANGES] = *change;
        map_insert(&latest, entry->key)->number = labels->change_count;
    }
    map_deinit(&labels->latest);
    labels->latest = latest;
}

void goroutine_labels_note(struct goroutine_labels *labels, pid_t pid, uint64_t goroutine,
                           struct goroutine_change change)
{
    struct map_entry *latest = map_insert(&labels->latest, hash_pair((uint64_t)pid, goroutine));
    change.previous = latest->number;
    if (labels->changes.count < KEPT_CHANGES)
        vector_push(&labels->changes, change);
    labels->changes.items[labels->change_count++ % KEPT_CHANGES] = change;
    latest->number = labels->change_count;
    if (labels->changes.count == KEPT_CHANGES && labels->change_count % (KEPT_CHANGES / 4) == 0)
        renew_or_forget(labels);
}

static void label(const struct goroutine_labels *labels, struct batch *batch,
                  struct chunk_sample *sample, uint64_t goroutine)
{
    uint32_t pid = batch->chunk.threads.items[sample->thread - 1].pid;
    const struct map_entry *latest = map_find(&labels->latest, hash_pair(pid, goroutine));
    const struct goroutine_change *change = change_numbered(labels, latest ? latest->number : 0);
    while (change && change->time_ns > sample->time_ns - sample->length_ns / 2)
        change = change_numbered(labels, change->previous);
    struct text span = text_of(change && change->span ? change->span : "");
    if (change)
        sample->labels = batch_add_labels(batch, span, span, change->request);
}

void goroutine_labels_apply(const struct goroutine_labels *labels, struct batch *batch)
{
    vector_each (sample, &batch->goroutine_samples)
        label(labels, batch, batch_sample_at(batch, sample->place), sample->goroutine);
    batch->goroutine_samples.count = 0;
}

void goroutine_labels_deinit(struct goroutine_labels *labels)
{
    vector_free(&labels->changes);
    map_deinit(&labels->latest);
}
