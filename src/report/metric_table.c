#include "report/metric_table.h"

#include <math.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/json.h"
#include "runtime/figures/metric_rates.h"

enum {
    FIGURE_WIDTH = 10,
    MAX_SPARKS = 30,
};

/* Sums are long doubles, so that no finite values can overflow them. */
struct weighted_mean {
    long double sum;
    long double weight;
};

static void mean_add(struct weighted_mean *mean, double value, long double weight)
{
    mean->sum += value * weight;
    mean->weight += weight;
}

static double mean_of(struct weighted_mean mean)
{
    return mean.weight > 0 ? (double)(mean.sum / mean.weight) : 0;
}

struct summary {
    double least;
    double greatest;
};

static struct summary summarize(const struct metric_series *series)
{
    struct summary summary = {.least = INFINITY, .greatest = -INFINITY};
    vector_each (point, &series->values) {
        summary.least = fmin(summary.least, point->value);
        summary.greatest = fmax(summary.greatest, point->value);
    }
    return summary;
}

double metric_mean(const struct metric_value *values, size_t count)
{
    struct weighted_mean mean = {0};
    for (size_t i = 0; i < count; i++)
        mean_add(&mean, values[i].value, GREATER(values[i].period_ns, 1));
    return mean_of(mean);
}

struct figure format_metric(struct text name, double value)
{
    struct figure figure;
    double size = fabs(value);
    bool is_time = text_ends_with(name, "max_gc_pause_time") || text_ends_with(name, "_ns");
    bool is_bytes = text_ends_with(name, "bytes") || text_ends_with(name, "bytes_per_sec");
    if ((is_time || is_bytes) && size < 1e18)
        return format_value(llround(value), is_time ? "ns" : "bytes", "auto");
    if (text_ends_with(name, "gc_pause_time") && size < 1e3)
        snprintf(figure.text, sizeof figure.text, "%.3g%%", value * 100);
    else if (size >= 1e5 && size < 1e12)
        snprintf(figure.text, sizeof figure.text, "%.1f%c",
                 value / (size < 1e6 ? 1e3 : (size < 1e9 ? 1e6 : 1e9)),
                 "kMG"[(size >= 1e6) + (size >= 1e9)]);
    else
        snprintf(figure.text, sizeof figure.text, size >= 100 && size < 1e5 ? "%.0f" : "%.3g",
                 value);
    return figure;
}

/*
 * All rows of a process share their columns. Each shows the mean of the periods that fall in it, on
 * a scale that includes zero, so that noise on a steady value looks steady.
 */
static void add_sparkline(struct buffer *out, const struct metric_process *process,
                          const struct metric_series *series)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    struct weighted_mean columns[MAX_SPARKS] = {0};
    size_t width = LESSER(process->period_count, MAX_SPARKS);
    long double column_ns = (long double)GREATER(process->end_ns - process->begin_ns, 1) / width;
    vector_each (point, &series->values) {
        long double end = (point->time_ns - process->begin_ns) / column_ns;
        long double begin = fmaxl(end - point->period_ns / column_ns, 0);
        for (size_t i = (size_t)begin; i < width && i < end; i++)
            mean_add(&columns[i], point->value, fminl(end, i + 1) - fmaxl(begin, i));
    }
    long double low = 0;
    long double high = 0;
    for (size_t i = 0; i < width; i++) {
        low = fminl(low, mean_of(columns[i]));
        high = fmaxl(high, mean_of(columns[i]));
    }
    while (width && columns[width - 1].weight <= 0)
        width--;
    for (size_t i = 0; i < width; i++) {
        long double height = high > low ? (mean_of(columns[i]) - low) / (high - low) : 0;
        size_t tallest = COUNT_OF(bars) - 1;
        size_t bar = (size_t)lroundl(height * tallest);
        buffer_add_string(out, columns[i].weight > 0 ? bars[bar] : " ");
    }
}

/* Returns its width. */
static size_t add_name(struct buffer *out, struct text name)
{
    size_t start = out->count;
    escape_printable(out, name);
    return text_width((struct text){buffer_text(out).start + start, out->count - start});
}

void metric_table_write(struct buffer *out, const struct metric_history *history,
                        const struct metric_process *process)
{
    add_name(out, string_table_text(&history->strings, process->name));
    buffer_printf(out, " (pid %u): %zu period%s, from %.2fs to %.2fs\n", process->pid,
                  process->period_count, process->period_count == 1 ? "" : "s",
                  (double)process->begin_ns / 1e9, (double)process->end_ns / 1e9);
    AUTO_BUFFER struct buffer scratch = {0};
    size_t name_width = strlen("metric");
    vector_each (series, &process->series) {
        size_t width = add_name(&scratch, string_table_text(&history->strings, series->name));
        name_width = GREATER(name_width, width);
    }
    buffer_printf(out, "%-*s %*s %*s %*s %*s\n", (int)name_width, "metric", FIGURE_WIDTH, "min",
                  FIGURE_WIDTH, "mean", FIGURE_WIDTH, "max", FIGURE_WIDTH, "last");
    vector_each (series, &process->series) {
        struct text name = string_table_text(&history->strings, series->name);
        struct summary summary = summarize(series);
        buffer_add_aligned(out, "", name_width - add_name(out, name));
        const double figures[] = {summary.least,
                                  metric_mean(series->values.items, series->values.count),
                                  summary.greatest, vector_last(&series->values).value};
        for (size_t i = 0; i < COUNT_OF(figures); i++) {
            buffer_add_char(out, ' ');
            buffer_add_aligned(out, format_metric(name, figures[i]).text, FIGURE_WIDTH);
        }
        buffer_add_string(out, "  ");
        add_sparkline(out, process, series);
        buffer_add_char(out, '\n');
    }
}

void metric_period_write_json(struct buffer *out, const struct metric_period *period)
{
    const struct chunk_metrics *metrics = period->metrics;
    const struct string_table *strings = &period->chunk->strings;
    struct json_writer json = json_begin_line(out);
    json_add_unsigned(&json, "pid", metrics->pid);
    json_add_text(&json, "process", string_table_text(strings, metrics->process_name));
    json_add_number(&json, "time_ns", metrics->time_ns);
    json_add_number(&json, "period_ns", metrics->period_ns);
    json_open(&json, "points", '[');
    for (uint32_t i = 0; i < metrics->point_count; i++) {
        struct chunk_point point = vector_at(&period->chunk->points, metrics->first_point + i);
        json_open(&json, NULL, '[');
        json_add_text(&json, NULL, string_table_text(strings, point.name));
        buffer_add_string(json_begin_value(&json, NULL), metric_number_text(point.value).text);
        json_close(&json);
    }
    json_end_line(&json);
}
