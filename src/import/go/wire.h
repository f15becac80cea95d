/*
 * Go's execution trace as it is stored, from Go 1.22 on: see internal/trace/tracev2 in Go's source.
 *
 * A trace is a run of generations, each of about a second, and a generation is a run of batches. A
 * batch has the events of one thread (an "M"), or a part of the generation's strings, stacks or CPU
 * samples. Strings and stacks are written last, so a generation that was cut is of no use.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/map.h"

enum go_event_type {
    GO_EVENT_BATCH = 1,
    GO_STACKS,
    GO_STACK,
    GO_STRINGS,
    GO_STRING,
    GO_CPU_SAMPLES,
    GO_CPU_SAMPLE,
    GO_FREQUENCY,
    GO_PROCS_CHANGE,
    GO_PROC_START, /* P, its sequence number */
    GO_PROC_STOP,
    GO_PROC_STEAL,     /* P, its sequence number, the M that had it */
    GO_PROC_STATUS,    /* P, status */
    GO_CREATE,         /* goroutine, its first stack, the creator's stack */
    GO_CREATE_SYSCALL, /* goroutine */
    GO_START,          /* goroutine, its sequence number */
    GO_DESTROY,
    GO_DESTROY_SYSCALL,
    GO_STOP,          /* reason, stack */
    GO_BLOCK,         /* reason, stack */
    GO_UNBLOCK,       /* goroutine, its sequence number, stack */
    GO_SYSCALL_BEGIN, /* the P's sequence number, stack */
    GO_SYSCALL_END,
    GO_SYSCALL_END_BLOCKED,
    GO_STATUS,    /* goroutine, M, status */
    GO_STW_BEGIN, /* reason, stack */
    GO_STW_END,
    GO_GC_ACTIVE, /* these three begin with the collector's sequence number */
    GO_GC_BEGIN,
    GO_GC_END,
    GO_SWEEP_ACTIVE,
    GO_SWEEP_BEGIN,
    GO_SWEEP_END,
    GO_ASSIST_ACTIVE,
    GO_ASSIST_BEGIN, /* stack */
    GO_ASSIST_END,
    GO_HEAP_ALLOC, /* bytes */
    GO_HEAP_GOAL,  /* bytes */
    GO_LABEL,
    GO_TASK_BEGIN,   /* task, its parent, name, stack */
    GO_TASK_END,     /* task, stack */
    GO_REGION_BEGIN, /* task, name, stack */
    GO_REGION_END,   /* likewise */
    GO_LOG,          /* task, category, message, stack */
    GO_SWITCH,       /* goroutine, its sequence number */
    GO_SWITCH_DESTROY,
    GO_CREATE_BLOCKED, /* as GO_CREATE */
    GO_STATUS_STACK,   /* as GO_STATUS, then a stack */
    GO_EXPERIMENTAL_BATCH,
    GO_SYNC,
    GO_CLOCK_SNAPSHOT,
    GO_END_OF_GENERATION,
};

enum {
    GO_MAX_ARGUMENTS = 4,
    GO_MAX_FRAMES = 128, /* of a stack */
};

#define GO_NO_THREAD UINT64_MAX

struct go_batch {
    uint64_t thread;
    uint64_t ticks;
    struct cursor data;
};

struct go_cpu_sample {
    uint64_t ticks;
    uint64_t thread;
    uint64_t goroutine; /* or 0 */
    uint64_t stack;
};

/* Its tables point into the trace. */
struct go_generation {
    uint64_t number;
    double ns_per_tick;
    uint64_t first_ticks;
    uint64_t last_ticks;             /* at which a batch begins */
    int64_t wall_ns;                 /* 0 before Go 1.25 */
    uint64_t wall_ticks;             /* when the wall clock was read */
    VECTOR(struct go_batch) batches; /* of events */
    VECTOR(struct go_cpu_sample) samples;
    VECTOR(struct cursor) string_batches;
    VECTOR(struct cursor) stack_batches;
};

struct go_wire {
    unsigned version; /* 22 for Go 1.22 */
    struct cursor rest;
};

/* 0 unless the bytes begin as a trace of some release does. */
unsigned go_wire_version(struct text bytes);
struct go_wire go_wire_of(struct text bytes);
/* Replaces the generation, which is zeroed at first. Call it only while some bytes are left. */
struct error *go_wire_next(struct go_wire *wire, struct go_generation *generation);
void go_generation_deinit(struct go_generation *generation);

/* Far from overflow, whatever the file holds. */
static inline int64_t go_ticks_ns(const struct go_generation *generation, uint64_t ticks)
{
    double ns = (double)ticks * generation->ns_per_tick;
    return ns < 0x1p60 ? (int64_t)ns : INT64_C(1) << 60;
}

struct go_raw_event {
    uint8_t type;
    uint64_t tick_step; /* since the event before it in the batch */
    uint64_t arguments[GO_MAX_ARGUMENTS];
};

/* False if it is malformed. */
bool go_wire_read_event(struct cursor *data, struct go_raw_event *event);
