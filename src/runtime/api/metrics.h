#pragma once

#include "wire/metrics.h"

/* What the process has counted since its own last report. The recorder has another page. */
extern __attribute__((visibility("hidden"))) struct metric_page own_metrics;

/* Gives a recorder that has just attached the gauges that were set before. `page` may be NULL. */
void metrics_publish_all(struct metric_page *page);
