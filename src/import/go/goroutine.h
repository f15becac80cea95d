/* What is known of a traced goroutine at one moment. */
#pragma once

#include "import/go/tables.h"

struct traced_goroutine {
    uint64_t id;
    const char *function; /* that it began with; these two are empty until they are known */
    const char *creator;
    struct code_frame root; /* in that function; zeroed until it is known */

    /* For samples.c. */
    int64_t since_ns;            /* when it began to run, or to wait */
    const struct go_cause *wait; /* NULL while it runs */
    bool has_run;
    bool is_cut;             /* one of that wait's ends is not in the trace */
    struct go_stack *stack;  /* where it last stopped; or NULL */
    struct go_stack *assist; /* where it is helping the collector; or NULL */
    uint64_t batch_number;   /* that the rest are ids in */
    uint32_t thread_id;
    struct recent_tags {
        uint32_t shared; /* all but the goroutine's own */
        uint32_t whole;
    } recent_tags[4];
    uint32_t labels_id;
    bool has_labels; /* false once its task or its regions have changed */

    /* For annotations.c. */
    uint64_t task; /* that it works for, or 0. It may have ended since */
    VECTOR(struct open_region {
        struct text name;
        uint64_t task;
        uint64_t task_before;
        uint64_t begin; /* the id of that event */
    }) regions;

    /* For events.c. */
    struct event_stream_slot *stream; /* or NULL */
    uint64_t thread;                  /* as its stream last said */
    uint64_t unblock; /* the id of the event that made it runnable, until it runs; or 0 */
};
