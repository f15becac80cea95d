/* Writes changes over the code of a paused process, or takes them back, a batch at a time. */
#pragma once

#include "capture/inject/occupied.h"

/* They are kept in the process too, so that they can be undone after dwell is killed. */
struct code_change {
    uint64_t address;
    uint32_t group; /* the changes of one function, which are made in the same pause */
    uint8_t size;
    uint8_t is_landing; /* it is padding that a short jump leads to */
    uint8_t before[JUMP_SIZE];
    uint8_t after[JUMP_SIZE];
};

typedef VECTOR(struct code_change) change_vector;

/* It is gone through in rounds. What has to wait is kept for the next round. */
struct change_queue {
    change_vector changes; /* by group */
    size_t next;
    size_t kept;
};

/* Some whole groups, and a copy of the code under them. */
struct change_batch {
    change_vector changes; /* by group */
    VECTOR(struct code_run {
        uint64_t start;
        size_t offset; /* in `code` */
        size_t size;
        bool has_changed;
    }) runs;
    struct buffer code;
};

void changes_sort_by_address(change_vector *changes);
void changes_sort_by_group(change_vector *changes);

/* False at the end of a round. */
bool change_queue_take(struct change_queue *queue, const struct tracee *tracee,
                       struct change_batch *batch);
/* For a change of the batch that was taken last. */
void change_queue_keep(struct change_queue *queue, const struct code_change *change);

bool change_batch_holds(const struct change_batch *batch, const struct code_change *change,
                        const uint8_t *bytes);
void change_batch_put(struct change_batch *batch, const struct code_change *change,
                      const uint8_t *bytes);
bool change_batch_write(const struct change_batch *batch, const struct tracee *tracee);
void change_batch_deinit(struct change_batch *batch);
