/*
 * Other tools' files that have times, and so hold more than a profile does. Each becomes a
 * recording in memory when it is opened, so no command knows of them.
 */
#pragma once

#include "recording/import_job.h"

/* Replaces a Go execution trace or a perf.data. It leaves any other input. */
struct error *import_convert(struct input *input, const char *path, enum import_depth depth);
