/* Follows the anonymous memory that a program maps itself, and turns its changes into heap events.
 */
#pragma once

#include "capture/session/heap_events.h"

/* `kind` is WIRE_MAP or WIRE_MOVE_IN. The allocation's size is the mapping's. */
void mapped_ranges_add(struct collector *collector, const struct heap_allocation *allocation,
                       enum wire_kind kind, uint64_t start, bool is_reservation);
/* For the other kinds. */
void mapped_ranges_change(struct collector *collector, struct process *process, pid_t tid,
                          const struct wire_range *change);
/* `kind` is HEAP_UNMAPPED or HEAP_MAPPED_AT_EXIT, which end them all, or HEAP_STILL_MAPPED. */
void mapped_ranges_state_all(struct collector *collector, struct process *process, int64_t time_ns,
                             enum heap_event_kind kind);
