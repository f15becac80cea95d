/* Each period, adds the metrics of every recorded process to the collector's batch. */
#pragma once

#include "capture/go/go_source.h"
#include "capture/session/ring_reader.h"

/* Zeroed, it yields nothing. */
struct metric_source {
    struct metric_watch *watch;
};

/*
 * Call it once the program runs, or is attached. A period of 0 is off. The reader's session may be
 * NULL, or appear later; without one, a program's own counters and pauses cannot reach us.
 */
void metric_source_init(struct metric_source *source, struct collector *collector,
                        struct ring_reader *session, const struct go_source *go, int64_t period_ns);
/* Call it every few milliseconds. It is nearly free when nothing is due. */
void metric_source_poll(struct metric_source *source, int64_t now_ns);
/*
 * Ends the last period of a child that has exited. Call it before collecting the child, which
 * waitid with WNOWAIT allows: afterwards /proc has nothing on it.
 */
void metric_source_note_exit(struct metric_source *source, pid_t pid);
/* Ends every process's period. Call it before the last flush. */
void metric_source_finish(struct metric_source *source);
void metric_source_deinit(struct metric_source *source);
