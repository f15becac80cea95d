/* Turns the times that goroutines spend in each state into the streams `cpu` and `wait`. */
#pragma once

#include "import/go/annotations.h"
#include "recording/waits.h"

struct go_samples {
    const struct go_annotations *annotations;
    int64_t cpu_period_ns;
    bool has_cpu_samples;  /* if not, the time that goroutines ran stands for them */
    int64_t unweighted_ns; /* of that time, what is short of a period */
    struct batch *batch;
    uint64_t batch_number; /* from 1 */
    uint64_t sequences[2];
    struct map causes;
    const struct go_cause *runqueue;
    bool merges_ids; /* of goroutines and requests, where idle waits can be told without them */
    /* Of the batch. */
    struct map shared_tags; /* by cause and creator */
    struct map threads;     /* by a goroutine's function */
    string_id goroutine_key;
    struct buffer path;
};

/* With no period, the trace has no CPU samples. */
void go_samples_init(struct go_samples *samples, const struct go_annotations *annotations,
                     int64_t cpu_period_ns);

/* Why a goroutine does not run. Each lasts as long as the samples. `stack` may be NULL. */
NEVER_NULL const struct go_cause *go_cause_of_block(struct go_samples *samples, struct text reason,
                                                    const struct go_stack *stack);
NEVER_NULL const struct go_cause *go_cause_of_syscall(struct go_samples *samples,
                                                      const struct go_stack *stack);
NEVER_NULL const struct go_cause *go_cause_of_runqueue(struct go_samples *samples);

/* Ends its run or its wait. It goes on with that wait, or with NULL it runs. */
void go_samples_change(struct go_samples *samples, struct traced_goroutine *goroutine,
                       int64_t time_ns, const struct go_cause *next);
/* `goroutine` and `stack` may be NULL. */
void go_samples_add_cpu(struct go_samples *samples, struct traced_goroutine *goroutine,
                        uint32_t thread, int64_t time_ns, struct go_stack *stack);
/* Batches are kept small, so that their tables stay in the processor's cache. */
bool go_samples_is_full(const struct go_samples *samples);
/* Packs the batch's chunk, whose `info` has been set, and begins the next. */
void go_samples_flush(struct go_samples *samples, struct recording_packer *packer);
void go_samples_deinit(struct go_samples *samples);
