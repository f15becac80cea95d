/* Metrics as `dwell metrics` prints them. */
#pragma once

#include "profile/units.h"
#include "timeline/metric_series.h"

/* The unit is told from the name. */
struct figure format_metric(struct text name, double value);
/* Each period weighs as its length. */
double metric_mean(const struct metric_value *values, size_t count);
/* A row for each series, with a sparkline. */
void metric_table_write(struct buffer *out, const struct metric_history *history,
                        const struct metric_process *process);
/* One line. */
void metric_period_write_json(struct buffer *out, const struct metric_period *period);
