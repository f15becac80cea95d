/*
 * The first frame of a binary takes milliseconds to name, as its debug information is loaded. For a
 * short command that would all come after its exit. So a worker names the first batch's frames as
 * they arrive, and throws the names away.
 */
#pragma once

#include "capture/collect/collector.h"

/* Takes the batch's locations from `*rehearsed` on, and advances that. */
void rehearse_naming(struct collector *collector, size_t *rehearsed);
