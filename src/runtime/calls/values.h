/* Captures arguments, results and callers for the recorder. Call these under shadow_run_apart. */
#pragma once

#include "runtime/calls/machine.h"
#include "runtime/core/ring_writer.h"

/* Tells the recorder where a hook is, so that it can unwind samples without reading our memory. */
void hook_place_send(struct ring_writer *writer, enum wire_kind kind, uint64_t key,
                     uint64_t address);
/*
 * Writes an EVENT_VALUES. With `registers`, it also sends a copy of the stack to unwind from them.
 */
void values_write(const void *start, const char *end, const uint64_t *registers);
void values_write_arguments(const struct stub_frame *frame, const struct call_site *site,
                            const uint64_t *registers);
void values_write_result(const struct stub_frame *frame, uint32_t site_flags);
