/* Says, after a recording, what the rules for requests have found. */
#pragma once

#include "capture/recorder.h"

void summarize_rules(const struct recorder *recorder);
