#include "capture/metrics/held_period.h"

static bool is_gauge(const struct metric_snapshot *snapshot, const char *name)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (strcmp(snapshot->readings[i].name, name) == 0)
            return snapshot->readings[i].kind == READING_GAUGE;
    return false;
}

static struct held_point *point_named(struct held_period *held, const char *name)
{
    vector_each (point, &held->points)
        if (strcmp(point->name, name) == 0)
            return point;
    vector_push(&held->points, {.name = copy_string(name)});
    return &vector_last(&held->points);
}

void held_period_extend(struct held_period *held, const struct metric_snapshot *before,
                        const struct metric_snapshot *now)
{
    struct metric_point points[MAX_READINGS];
    size_t count = snapshot_compare(before, now, points);
    if (!count)
        return;
    int64_t added_ns = now->time_ns - before->time_ns;
    double share = held->length_ns ? (double)added_ns / (double)(held->length_ns + added_ns) : 1;
    held->end_ns = now->time_ns;
    held->length_ns += added_ns;
    for (size_t i = 0; i < count; i++) {
        double *value = &point_named(held, points[i].name)->value;
        if (!is_gauge(now, points[i].name))
            *value = *value * (1 - share) + points[i].value * share;
        else if (text_ends_with(text_of(points[i].name), "max_gc_pause_time"))
            *value = GREATER(*value, points[i].value);
        else
            *value = points[i].value;
    }
}

void held_period_write(struct held_period *held, struct chunk *chunk, uint32_t pid,
                       const char *process_name, int64_t start_ns)
{
    if (!held->points.count)
        return;
    vector_push(&chunk->metrics,
                {.pid = pid,
                 .process_name = string_table_intern(&chunk->strings, process_name),
                 .time_ns = held->end_ns - start_ns,
                 .period_ns = held->length_ns,
                 .first_point = (uint32_t)chunk->points.count,
                 .point_count = (uint32_t)held->points.count});
    vector_each (point, &held->points)
        vector_push(&chunk->points, {.name = string_table_intern(&chunk->strings, point->name),
                                     .value = point->value});
    held_period_deinit(held);
}

void held_period_deinit(struct held_period *held)
{
    vector_each (point, &held->points)
        free(point->name);
    vector_free(&held->points);
    *held = (struct held_period){0};
}
