#include "capture/inject/changes.h"

enum {
    /* A batch takes well under a millisecond, and its copy stays in the processor's cache. */
    BATCH_PAGES = 32,
};

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(((const struct code_change *)left)->address,
                   ((const struct code_change *)right)->address);
}

static int compare_groups(const void *left, const void *right)
{
    return COMPARE(((const struct code_change *)left)->group,
                   ((const struct code_change *)right)->group)
               ?: compare_addresses(left, right);
}

/* Checks first, as they are usually in order already. */
static void sort(change_vector *changes, int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < changes->count; i++) {
        if (compare(&changes->items[i - 1], &changes->items[i]) > 0) {
            vector_sort(changes, compare);
            return;
        }
    }
}

void changes_sort_by_address(change_vector *changes)
{
    sort(changes, compare_addresses);
}

void changes_sort_by_group(change_vector *changes)
{
    sort(changes, compare_groups);
}

/* Copies the code under the batch's changes, with one read for each run of adjacent pages. */
static void copy_code(struct change_batch *batch, const struct tracee *tracee)
{
    AUTO_VECTOR change_vector changes = {0};
    vector_append(&changes, batch->changes.items, batch->changes.count);
    changes_sort_by_address(&changes);
    size_t total = 0;
    batch->runs.count = 0;
    vector_each (change, &changes) {
        struct code_run *run = batch->runs.count ? &vector_last(&batch->runs) : NULL;
        if (!run ||
            change->address / page_size() > (run->start + run->size - 1) / page_size() + 1) {
            vector_push(&batch->runs, {.start = change->address, .offset = total});
            run = &vector_last(&batch->runs);
        }
        run->size = change->address + change->size - run->start;
        total = run->offset + run->size;
    }
    vector_reserve(&batch->code, total);
    vector_each (run, &batch->runs) {
        char *copy = batch->code.items + run->offset;
        /* process_vm_readv is quicker, but only /proc/PID/mem reads execute-only pages. */
        if (tracee_read_some(tracee, run->start, copy, run->size) != run->size &&
            !tracee_read(tracee, run->start, copy, run->size))
            memset(copy, 0, run->size); /* the module was unloaded */
    }
}

bool change_queue_take(struct change_queue *queue, const struct tracee *tracee,
                       struct change_batch *batch)
{
    const struct code_change *all = queue->changes.items;
    size_t first = queue->next, end = first + 1;
    if (first == queue->changes.count) {
        queue->changes.count = queue->kept;
        queue->next = queue->kept = 0;
        return false;
    }
    for (size_t pages = 1; end < queue->changes.count; end++) {
        pages += all[end].address / page_size() != all[end - 1].address / page_size();
        if (pages > BATCH_PAGES && all[end].group != all[end - 1].group)
            break;
    }
    queue->next = end;
    batch->changes.count = 0;
    vector_append(&batch->changes, all + first, end - first);
    copy_code(batch, tracee);
    return true;
}

void change_queue_keep(struct change_queue *queue, const struct code_change *change)
{
    queue->changes.items[queue->kept++] = *change;
}

static struct code_run *run_under(const struct change_batch *batch,
                                  const struct code_change *change)
{
    return &batch->runs.items[vector_upper_bound(&batch->runs, start, change->address) - 1];
}

static char *code_under(const struct change_batch *batch, const struct code_change *change)
{
    const struct code_run *run = run_under(batch, change);
    return batch->code.items + run->offset + (change->address - run->start);
}

bool change_batch_holds(const struct change_batch *batch, const struct code_change *change,
                        const uint8_t *bytes)
{
    return memcmp(code_under(batch, change), bytes, change->size) == 0;
}

void change_batch_put(struct change_batch *batch, const struct code_change *change,
                      const uint8_t *bytes)
{
    memcpy(code_under(batch, change), bytes, change->size);
    run_under(batch, change)->has_changed = true;
}

bool change_batch_write(const struct change_batch *batch, const struct tracee *tracee)
{
    bool is_written = true;
    vector_each (run, &batch->runs)
        if (run->has_changed)
            is_written &=
                tracee_write(tracee, run->start, batch->code.items + run->offset, run->size);
    return is_written;
}

void change_batch_deinit(struct change_batch *batch)
{
    vector_free(&batch->changes);
    vector_free(&batch->runs);
    buffer_deinit(&batch->code);
}
