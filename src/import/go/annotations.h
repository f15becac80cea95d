/*
 * What a program says through runtime/trace: tasks become requests, regions spans, and logs notes.
 *
 * A trace does not say which goroutines work for a task, and `dwell why` has to know. A goroutine
 * is taken to work for the task that it last began, for that of the region that it is in, or else
 * for the one that its creator was working for.
 */
#pragma once

#include "import/go/events.h"

/* Set the events, and zero the rest. */
struct go_annotations {
    struct go_events *events;
    struct map open_tasks;
    uint64_t begun_unseen; /* ends of tasks and regions whose beginnings are not in the trace */
};

/* 0 if it works for none that is open. */
uint64_t go_annotations_task_of(const struct go_annotations *annotations,
                                const struct traced_goroutine *goroutine);
void go_annotations_inherit(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                            const struct traced_goroutine *creator);
/* For an event of a task, a region or a log. False if a string is not there. */
bool go_annotations_add(struct go_annotations *annotations, const struct go_tables *tables,
                        struct traced_goroutine *goroutine, const struct go_raw_event *event);
void go_annotations_deinit(struct go_annotations *annotations);
