/* Has a process's samplers add Python's frames to their records, and reads those. */
#pragma once

#include "capture/collect/collector.h"
#include "wire/session.h"

/* Tells the process where its interpreter is, if it has one. */
void python_announce(struct session *session, const struct process *process);
/*
 * `bytes` follow the record's copy of the stack. The result is `reading`, or NULL if the record has
 * no frames.
 */
const struct python_reading *python_read_sample(struct collector *collector,
                                                struct session *session,
                                                const struct process *process,
                                                const struct wire_stack *stack, struct cursor bytes,
                                                struct python_reading *reading);
