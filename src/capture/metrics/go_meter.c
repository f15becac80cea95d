#include "capture/metrics/go_meter.h"

static void add_change(struct go_period *period, const struct go_statistics *last,
                       const struct go_statistics *now)
{
    period->allocated_bytes += now->allocated_bytes - last->allocated_bytes;
    period->allocations += now->allocations - last->allocations;
    period->freed_bytes += now->freed_bytes - last->freed_bytes;
    period->frees += now->frees - last->frees;
    period->pauses.total_ns += now->paused_ns - last->paused_ns;
    uint32_t collections = now->collections - last->collections;
    period->pauses.count += collections;
    period->missed_pauses |= collections >= GO_PAUSES;
    for (uint32_t i = 0; i < LESSER(collections, GO_PAUSES); i++)
        period->pauses.longest_ns =
            GREATER(period->pauses.longest_ns, now->pauses[(last->collections + i) % GO_PAUSES]);
}

static bool has_metrics(const struct go_run *run)
{
    return run && go_process_has(&run->process, GO_METRICS);
}

void go_meter_poll(struct go_meter *meter, const struct go_run *run)
{
    struct go_statistics now;
    if (!has_metrics(run) || !go_read_statistics(&run->process, &now))
        return;
    meter->last = meter->last ?: must_calloc(1, sizeof *meter->last);
    if (now.start_time != meter->last->start_time && run->process.attached_ns) {
        meter->first_read_ns = monotonic_ns();
        *meter->last = now;
    } else if (now.start_time != meter->last->start_time) {
        *meter->last = (struct go_statistics){0};
    }
    add_change(&meter->period, meter->last, &now);
    *meter->last = now;
    meter->period.was_read = true;
}

void go_meter_end_period(struct go_meter *meter, const struct go_run *run, int64_t begin_ns,
                         struct metric_snapshot *now)
{
    struct go_period period = meter->period;
    struct metric_reading readings[MAX_READINGS];
    struct metric_snapshot own = {.time_ns = now->time_ns, .readings = readings};
    struct metric_snapshot before = {.time_ns = GREATER(begin_ns, meter->first_read_ns)};
    meter->period = (struct go_period){0};
    if (!period.was_read)
        return;
    snapshot_add_amount(&own, "go_alloc_bytes_per_sec", READING_COUNT, period.allocated_bytes);
    snapshot_add_amount(&own, "go_allocs_per_sec", READING_COUNT, period.allocations);
    snapshot_add_amount(&own, "go_frees_per_sec", READING_COUNT, period.frees);
    snapshot_add_amount(&own, "go_heap_growth_bytes_per_sec", READING_LEVEL,
                        period.allocated_bytes - period.freed_bytes);
    snapshot_add_amount(&own, "go_gcs_per_sec", READING_COUNT, period.pauses.count);
    snapshot_add_amount(&own, "go_gc_pause_time", READING_TIME, period.pauses.total_ns);
    if (!period.missed_pauses)
        snapshot_add_gauge(&own, "go_max_gc_pause_time", (double)period.pauses.longest_ns);
    uint64_t goroutines;
    if (has_metrics(run) && go_count_goroutines(&run->process, &goroutines))
        snapshot_add_gauge(&own, "go_num_goroutine", (double)goroutines);
    /* Rates are taken here, as a first period may have been seen only in part. */
    struct metric_point points[MAX_READINGS];
    size_t count = snapshot_compare(&before, &own, points);
    for (size_t i = 0; i < count; i++)
        snapshot_add_gauge(now, points[i].name, points[i].value);
}

void go_meter_deinit(struct go_meter *meter)
{
    free(meter->last);
}
