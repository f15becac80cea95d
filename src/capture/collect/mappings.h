/* Keeps address spaces true to the files that are mapped in them. See also collector.h. */
#pragma once

#include "capture/collect/collector.h"

/*
 * A process whose library is overwritten in place runs the new bytes from then on, with no word
 * from the kernel. This takes the old names from such code. Call it before samples are read.
 */
void collector_forget_overwritten(struct collector *collector);
/* Forgets what the kernel has told of the program that the process ran until then. */
void collector_note_exec(struct collector *collector, struct process *process, int64_t time_ns);
