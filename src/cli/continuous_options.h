/* The options of a recording that runs for long. Their target is a struct continuous_options. */
#pragma once

#include "capture/recorder.h"
#include "cli/options.h"

extern const struct option continuous_options[];

/* Decides what is written, and where. `is_sent` if a back end or a listener wants the pieces. */
struct error *continuous_options_complete(struct record_options *options, bool is_sent);
