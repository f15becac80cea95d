#include "runtime/figures/metric_rates.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct metric_reading *find(const struct metric_snapshot *snapshot, const char *name)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (strcmp(snapshot->readings[i].name, name) == 0)
            return &snapshot->readings[i];
    return NULL;
}

bool snapshot_add(struct metric_snapshot *snapshot, struct metric_reading reading)
{
    if (snapshot->count == MAX_READINGS || find(snapshot, reading.name))
        return false;
    snapshot->readings[snapshot->count++] = reading;
    return true;
}

static struct metric_reading amount_in_period(const char *name, enum reading_kind kind,
                                              uint64_t amount)
{
    return (struct metric_reading){
        .name = name, .kind = kind, .is_from_zero = true, .is_of_period = true, .total = amount};
}

void snapshot_add_amount(struct metric_snapshot *snapshot, const char *name, enum reading_kind kind,
                         uint64_t in_period)
{
    snapshot_add(snapshot, amount_in_period(name, kind, in_period));
}

void snapshot_add_gauge(struct metric_snapshot *snapshot, const char *name, double value)
{
    snapshot_add(snapshot,
                 (struct metric_reading){.name = name, .kind = READING_GAUGE, .gauge = value});
}

/* NaN if there is none. */
static double value_of(const struct metric_reading *now, const struct metric_reading *earlier,
                       double elapsed_ns)
{
    if (now->kind == READING_GAUGE)
        return now->gauge;
    if (earlier ? earlier->kind != now->kind : !now->is_from_zero)
        return NAN;
    /* In integers, as a double would lose a small change in a large total. */
    int64_t change = (int64_t)(now->total - (earlier ? earlier->total : 0));
    /* A count that fell has started over, and how far it got before that is unknown. */
    if (change < 0 && now->kind != READING_LEVEL)
        return NAN;
    return (double)change * (now->kind == READING_TIME ? 1 : 1e9) / elapsed_ns;
}

size_t snapshot_compare(const struct metric_snapshot *before, const struct metric_snapshot *after,
                        struct metric_point *points)
{
    if (after->time_ns <= before->time_ns)
        return 0;
    double elapsed_ns = (double)((uint64_t)after->time_ns - (uint64_t)before->time_ns);
    size_t count = 0;
    for (size_t i = 0; i < after->count; i++) {
        const struct metric_reading *reading = &after->readings[i];
        double value = value_of(reading, reading->is_of_period ? NULL : find(before, reading->name),
                                elapsed_ns);
        if (isfinite(value))
            points[count++] = (struct metric_point){.name = reading->name, .value = value};
    }
    return count;
}

void pauses_take(struct pause_amounts *sum, struct metric_page *page, int64_t now_ns)
{
    /* A pause that goes on is shared between the periods that it covers. */
    int64_t since = page->paused_since_ns;
    if (since > 0 && since < now_ns &&
        atomic_compare_exchange_strong(&page->paused_since_ns, &since, now_ns))
        sum->total_ns += (uint64_t)(now_ns - since);
    sum->has_collector |= page->has_collector != 0;
    sum->count += atomic_exchange(&page->pauses, 0);
    sum->total_ns += atomic_exchange(&page->paused_ns, 0);
    uint64_t longest_ns = atomic_exchange(&page->longest_pause_ns, 0);
    if (longest_ns > sum->longest_ns)
        sum->longest_ns = longest_ns;
}

struct metric_reading cell_take(struct metric_cell *cell, const char *name)
{
    if (cell->kind != CELL_GAUGE)
        return amount_in_period(name, READING_COUNT, atomic_exchange(&cell->value, 0));
    struct metric_reading reading = {.name = name, .kind = READING_GAUGE};
    uint64_t bits = cell->value;
    memcpy(&reading.gauge, &bits, sizeof bits);
    return reading;
}

void snapshot_add_pauses(struct metric_snapshot *snapshot, const struct pause_amounts *pauses)
{
    if (!pauses->has_collector)
        return;
    snapshot_add_amount(snapshot, "gcs_per_sec", READING_COUNT, pauses->count);
    snapshot_add_amount(snapshot, "gc_pause_time", READING_TIME, pauses->total_ns);
    snapshot_add_gauge(snapshot, "max_gc_pause_time", (double)pauses->longest_ns);
}

struct number_text metric_number_text(double value)
{
    struct number_text local;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(local.text, sizeof local.text, "%.*g", digits, value);
        if (strtod(local.text, NULL) == value)
            break;
    }
    /* The locale's decimal point can be several bytes long. */
    struct number_text plain = {""};
    size_t length = 0;
    for (const char *at = local.text; *at; at++) {
        if (strchr("0123456789+-e", *at))
            plain.text[length++] = *at;
        else if (length && plain.text[length - 1] != '.')
            plain.text[length++] = '.';
    }
    return plain;
}
