#include "capture/collect/span_labels.h"

static void remove_range(struct span_labels *labels, size_t first, size_t count)
{
    struct labelled_span *removed = labels->open.items + first;
    for (size_t i = 0; i < count; i++)
        free(removed[i].name);
    labels->open.count -= count;
    memmove(removed, removed + count, (labels->open.count - first) * sizeof *removed);
}

void span_labels_make_room(struct span_labels *labels)
{
    if (labels->open.count >= MAX_LABEL_DEPTH)
        remove_range(labels, 0, labels->open.count / 2);
    vector_reserve(&labels->open, 1);
}

void span_labels_remove(struct span_labels *labels, uint64_t key)
{
    size_t found = labels->open.count;
    if (found && vector_last(&labels->open).key == key) {
        free(labels->open.items[--labels->open.count].name);
        return;
    }
    while (found && labels->open.items[found - 1].key != key)
        found--;
    if (!found)
        return;
    /* Scopes inside one that ends were left by longjmp, or are a suspended coroutine's. */
    if (is_scope(&labels->open.items[found - 1]))
        for (size_t inner = labels->open.count; inner > found; inner--)
            if (is_scope(&labels->open.items[inner - 1]))
                remove_range(labels, inner - 1, 1);
    remove_range(labels, found - 1, 1);
}

void span_labels_drop_scopes(struct span_labels *labels, uint64_t count)
{
    for (size_t i = labels->open.count; i && count; i--) {
        if (is_scope(&labels->open.items[i - 1])) {
            remove_range(labels, i - 1, 1);
            count--;
        }
    }
}

void span_labels_drop_ended(struct span_labels *labels, const struct label_context *context,
                            int64_t time_ns)
{
    for (size_t i = labels->open.count; i && context->ended_elsewhere.count; i--) {
        const struct map_entry *end =
            map_find(&context->ended_elsewhere, labels->open.items[i - 1].key);
        if (end && (int64_t)end->number <= time_ns)
            remove_range(labels, i - 1, 1);
    }
}

void span_labels_apply(struct span_labels *labels, struct sample_queue *queue,
                       const struct label_context *context)
{
    struct unlabelled_sample sample = queue->samples.items[queue->next++];
    if (queue->next == queue->samples.count)
        queue->next = queue->samples.count = 0;
    span_labels_drop_ended(labels, context, sample.time_ns);
    AUTO_BUFFER struct buffer path = {0};
    struct text innermost = TEXT("");
    vector_each (span, &labels->open) {
        if (span->request && span->request != labels->request)
            continue;
        innermost = span->name ? text_of(span->name)
                               : context->name_site(context->site_context, span->site);
        if (path.count)
            buffer_add_char(&path, '/');
        buffer_add_text(&path, innermost);
    }
    struct chunk *chunk = &context->batch->chunk;
    *(sample.is_heap ? &chunk->heap.events.items[sample.place.index].labels
                     : &batch_sample_at(context->batch, sample.place)->labels) =
        batch_add_labels(context->batch, innermost, buffer_text(&path), labels->request);
}

void span_labels_deinit(struct span_labels *labels)
{
    vector_each (span, &labels->open)
        free(span->name);
    vector_free(&labels->open);
    vector_free(&labels->by_time.samples);
    vector_free(&labels->by_position.samples);
}
