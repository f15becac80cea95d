#include "base/scan.h"
#include "report/metric_table.h"
#include "web/timeline_answers.h"

enum {
    LINES_OF_A_CHART = 8,
    POINT_PIXELS = 3,
};

static bool is_asked_for(const char *list, struct text name)
{
    for (struct lines lines = lines_of(text_of(list)); lines_next(&lines);)
        if (text_equal(lines.line, text_trim(name)))
            return true;
    return false;
}

/* Periods that are too short to tell apart are sent as their mean. */
static void write_points(const struct metric_series *series, struct text name,
                         struct time_range range, struct json_writer *out)
{
    json_open(out, "points", '[');
    size_t next = vector_upper_bound(&series->values, time_ns, range.from_ns);
    while (next < series->values.count) {
        const struct metric_value *first = &series->values.items[next];
        int64_t begin_ns = first->time_ns - first->period_ns;
        if (begin_ns > range.to_ns)
            break;
        size_t count = 1;
        while (next + count < series->values.count &&
               (double)first[count].time_ns - (double)begin_ns < range.pixel_ns * POINT_PIXELS)
            count++;
        double mean = metric_mean(first, count);
        json_open(out, NULL, '[');
        json_add_number(out, NULL, begin_ns);
        json_add_number(out, NULL, first[count - 1].time_ns);
        json_add_real(out, NULL, mean);
        json_add_figure(out, NULL, format_metric(name, mean).text);
        json_close(out);
        next += count;
    }
    json_close(out);
}

static void write_chart(const struct metric_history *history, string_id name,
                        struct time_range range, struct json_writer *out)
{
    json_open(out, NULL, '{');
    json_add_text(out, "name", string_table_text(&history->strings, name));
    json_open(out, "lines", '[');
    size_t count = 0;
    vector_each (process, &history->processes) {
        const struct metric_series *series = metric_series_named(history, process, name);
        if (!series || process->begin_ns > range.to_ns || process->end_ns < range.from_ns ||
            ++count > LINES_OF_A_CHART)
            continue;
        json_open(out, NULL, '{');
        json_add_unsigned(out, "pid", process->pid);
        json_add_text(out, "process", string_table_text(&history->strings, process->name));
        write_points(series, string_table_text(&history->strings, name), range, out);
        json_close(out);
    }
    json_close(out);
    json_add_unsigned(out, "processes", count);
    json_close(out);
}

void write_metric_charts(const struct metric_history *history, struct question *question,
                         struct time_range range)
{
    const char *asked = question_text(question, "metrics", "");
    AUTO_FREE bool *is_listed =
        must_calloc(string_table_size(&history->strings), sizeof *is_listed);
    AUTO_VECTOR u32_vector charted = {0};
    json_open(question->out, "metric_names", '[');
    vector_each (process, &history->processes)
        vector_each (series, &process->series) {
            if (is_listed[series->name])
                continue;
            is_listed[series->name] = true;
            struct text name = string_table_text(&history->strings, series->name);
            json_add_text(question->out, NULL, name);
            if (is_asked_for(asked, name))
                vector_push(&charted, series->name);
        }
    json_close(question->out);
    json_open(question->out, "charts", '[');
    vector_each (name, &charted)
        write_chart(history, *name, range, question->out);
    json_close(question->out);
}

void write_metrics_at(const struct metric_history *history, uint32_t pid, int64_t time_ns,
                      struct json_writer *out)
{
    json_open(out, "metrics", '[');
    vector_each (process, &history->processes) {
        if (process->pid != pid)
            continue;
        vector_each (series, &process->series) {
            size_t index = vector_upper_bound(&series->values, time_ns, time_ns);
            const struct metric_value *then = &series->values.items[index];
            if (index == series->values.count || then->time_ns - then->period_ns > time_ns)
                continue;
            struct text name = string_table_text(&history->strings, series->name);
            double mean = metric_mean(series->values.items, series->values.count);
            json_open(out, NULL, '[');
            json_add_text(out, NULL, name);
            json_add_figure(out, NULL, format_metric(name, then->value).text);
            json_add_figure(out, NULL, format_metric(name, mean).text);
            json_close(out);
        }
    }
    json_close(out);
}
