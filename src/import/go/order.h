/* Puts the events of a trace's threads in one order, by its sequence numbers. See order.c. */
#pragma once

#include "import/go/wire.h"

enum go_status {
    GO_IS_RUNNABLE = 1,
    GO_IS_RUNNING,
    GO_IS_IN_SYSCALL,
    GO_IS_WAITING,
    GO_HAS_ENDED, /* which no trace says */
};

/* Each generation numbers the events of a goroutine, or of a P, afresh. */
struct go_sequence {
    uint64_t generation;
    uint64_t number;
};

struct ordered_goroutine {
    uint64_t id;
    uint64_t status;
    bool is_on_thread;
    struct go_sequence sequence;
    void *own; /* the visitor's, which it frees when the goroutine ends */
};

struct ordered_event {
    struct go_raw_event raw;
    int64_t stamped_ns;
    uint64_t thread;
    struct ordered_goroutine *actor;   /* that was on the thread, or NULL */
    struct ordered_goroutine *subject; /* that the first argument names, or NULL */
};

/* Zeroed, it is ready. */
struct go_order {
    struct map goroutines;
    struct map procs;
    struct map threads;
    uint64_t first_generation;
    uint64_t generation;
    bool knows_collector;
    uint64_t collector_sequence;
};

/* Goroutines have their new statuses by then. False says that the event is malformed. */
typedef bool go_visitor(void *context, const struct ordered_event *event);

/* Visits all the generation's events, or those up to a fault. It sorts the batches. */
struct error *go_order_run(struct go_order *order, struct go_generation *generation,
                           go_visitor *visit, void *context);
void go_order_deinit(struct go_order *order);
