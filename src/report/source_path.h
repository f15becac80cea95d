/* From the source paths in a profile to the ones that reports show. */
#pragma once

#include "report/settings.h"

/* Applies -trim_path, or a guess from -source_path, and removes "." and "..". To free. */
NEVER_NULL char *source_path_shown(const char *path, const struct report_settings *settings);
