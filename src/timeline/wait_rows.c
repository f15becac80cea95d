#include "timeline/wait_rows.h"

static struct wait_row *find_row(struct wait_rows *rows, struct wait_row wanted)
{
    struct map_entry *place =
        map_insert(&rows->places, hash_pair(map_key_pair(wanted.on, wanted.function),
                                            map_key_pair(wanted.kind, wanted.is_idle)));
    if (!place->number) {
        wanted.sample = UINT32_MAX;
        vector_push(&rows->all, wanted);
        place->number = rows->all.count;
    }
    return &rows->all.items[place->number - 1];
}

static void add_holder(struct wait_row *row, const struct doing *doing, struct interval interval,
                       int64_t ns)
{
    struct map_entry *place = map_insert(&row->holder_places, doing->holder_tid);
    if (!place->number) {
        vector_push(&row->holders, {.tid = doing->holder_tid});
        place->number = row->holders.count;
    }
    struct holder_row *holder = &row->holders.items[place->number - 1];
    holder->name = doing->holder;
    holder->ns += ns;
    vector_push(&holder->intervals, interval);
}

void wait_rows_add(struct wait_rows *rows, const struct activity *activity,
                   const struct moment *wait, struct interval interval, int64_t ns)
{
    const struct doing *doing = activity_doing(activity, wait);
    /* What has no stack is named by its frame in brackets. */
    bool is_unnamed = !doing->has_stack && doing->kind != WAIT_RUNQUEUE;
    struct wait_row *row = find_row(
        rows, (struct wait_row){.kind = doing->kind,
                                .on = is_unnamed && !doing->on ? doing->function : doing->on,
                                .function = doing->has_stack ? doing->function : 0,
                                .is_idle = doing->is_idle});
    row->ns += ns;
    row->is_deadlocked |= doing->is_deadlocked;
    if (ns > row->heaviest_ns && doing->has_stack) {
        row->heaviest_ns = ns;
        row->sample = wait->sample;
    }
    map_insert(&row->threads, doing->tid);
    if (doing->holder_tid)
        add_holder(row, doing, interval, ns);
}

void wait_rows_add_other(struct wait_rows *rows, string_id on, int64_t ns)
{
    find_row(rows, (struct wait_row){.kind = WAIT_OTHER, .on = on})->ns += ns;
}

static int longer_row_first(const void *left, const void *right)
{
    const struct wait_row *a = left;
    const struct wait_row *b = right;
    return COMPARE(b->ns, a->ns) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->on, b->on) ?: COMPARE(a->function, b->function);
}

static int longer_holder_first(const void *left, const void *right)
{
    const struct holder_row *a = left;
    const struct holder_row *b = right;
    return COMPARE(b->ns, a->ns) ?: COMPARE(a->tid, b->tid);
}

void wait_rows_sort(struct wait_rows *rows)
{
    vector_sort(&rows->all, longer_row_first);
    vector_each (row, &rows->all)
        vector_sort(&row->holders, longer_holder_first);
}

void wait_rows_deinit(struct wait_rows *rows)
{
    vector_each (row, &rows->all) {
        vector_each (holder, &row->holders)
            vector_free(&holder->intervals);
        vector_free(&row->holders);
        map_deinit(&row->holder_places);
        map_deinit(&row->threads);
    }
    vector_free(&rows->all);
    map_deinit(&rows->places);
}
