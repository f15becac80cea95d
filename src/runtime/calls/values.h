/* Captures what the recorder needs to show arguments, results and callers. For shadow_run_apart. */
#pragma once

#include "runtime/calls/machine.h"

/* With `registers`, it also sends the stack that they lead to. */
void values_write(const void *start, const char *end, const uint64_t *registers);
void values_write_arguments(const struct stub_frame *frame, const struct call_site *site,
                            const uint64_t *registers);
void values_write_result(const struct stub_frame *frame, uint32_t site_flags);
