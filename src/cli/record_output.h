/* Keeps a recording off the files that the recorded command uses. */
#pragma once

#include "capture/recorder.h"

/*
 * Refuses an output that the command names or has as a standard stream: it would be moved aside
 * under the command, or written by both. The files that it names count as read from now on.
 */
struct error *record_output_check(const struct record_options *options);
