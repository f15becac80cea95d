#pragma once

#include "wire/metrics.h"

/* What the process has counted since its own last report. The recorder has another page. */
extern __attribute__((visibility("hidden"))) struct metric_page own_metrics;
