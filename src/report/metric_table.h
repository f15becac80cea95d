/* Metrics as `dwell metrics` prints them. */
#pragma once

#include "timeline/metric_series.h"

/* A row for each series, with a sparkline. */
void metric_table_write(struct buffer *out, const struct metric_history *history,
                        const struct metric_process *process);
/* One line. */
void metric_period_write_json(struct buffer *out, const struct metric_period *period);
