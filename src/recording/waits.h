/* How waits are stored: as a stream of samples with lengths. docs/recording-format.md has more. */
#pragma once

#include "recording/chunk.h"

#define WAIT_STREAM_NAME "wait"
#define WAIT_SAMPLE_TYPE ((struct sample_type){.name = WAIT_STREAM_NAME, .unit = "nanoseconds"})
/* No stream has this name. Readers add `cpu` and `wait` up to it. */
#define WALL_SAMPLE_TYPE ((struct sample_type){.name = "wall", .unit = "nanoseconds"})

/* The stream's sampler in a chunk: whether each wait's beginning and end were known. */
#define WAITS_BY_SWITCHES "switches"
#define WAITS_BY_POLLING "polling"
#define WAITS_BY_TRACING "trace" /* each wait of each goroutine is one sample, with exact ends */

/* The keys of a wait's tags. */
#define TAG_WAIT "wait"
#define TAG_CALL "call"
#define TAG_ON "on"
#define TAG_HOLDER "holder"
#define TAG_HOLDER_TID "holder_tid"
#define TAG_DEADLOCK "deadlock"
#define TAG_IDLE "idle" /* readers add it: see profile/idle_waits.h */

/* The start of the tag `on`, for a socket that has no peer. */
#define ON_LISTENER "listening on "
/* Its end, for a poll that is not on any one descriptor. */
#define ON_SEVERAL " descriptors"

/* Its start, for a traced wait that lacks an end. The kind is `other`, and the true one follows. */
#define ON_CUT "[cut] "

/* The start of the notice that a program's events are not on the same clock as its waits. */
#define OWN_CLOCK_NOTICE "the program has a clock of its own"
/* The start of the notice that describes a cycle of holders. */
#define DEADLOCK_NOTICE "deadlock of "

enum wait_kind {
    WAIT_OTHER,
    WAIT_LOCK,
    WAIT_CONDITION,
    WAIT_CHANNEL,
    WAIT_SLEEP,
    WAIT_NETWORK,
    WAIT_PIPE,
    WAIT_DISK,
    WAIT_POLL,
    WAIT_CHILD,
    WAIT_GC,
    WAIT_RUNQUEUE,
    WAIT_KINDS,
};

/* The values of the tag `wait`. */
extern const char *const wait_kind_names[WAIT_KINDS];

/* WAIT_OTHER for one that a later release has added. */
enum wait_kind wait_kind_named(const char *name);
/* What kind a wait would be of, if a trace had not cut it. */
enum wait_kind wait_kind_uncut(enum wait_kind kind, const char *object);
/* Whether threads wait like this when they have nothing to do. Empty strings stand for no tag. */
bool wait_may_be_for_work(enum wait_kind kind, const char *call, const char *object);
