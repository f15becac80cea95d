#pragma once

#include "runtime/injected/machine.h"

/* Captures the site's arguments or results, if it has any. For shadow_run_apart. */
void go_values_write(const struct go_frame *frame, const struct go_site *site, bool with_callers);
/* For a site with SITE_HAS_FETCHES. As fetches_run. */
char *go_values_fetch(const struct go_frame *frame, const struct go_site *site, char *results);
