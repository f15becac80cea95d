/* The program's side of wire/metrics.h. Signal-safe. */
#pragma once

#include "wire/metrics.h"

/* This image's page, which is claimed on first use. NULL if no recorder takes metrics. */
struct metric_page *metric_page_shared(void);
