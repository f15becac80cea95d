/* Writes changes over the code of a paused process, or takes them back, a batch at a time. */
#pragma once

#include "capture/inject/occupied.h"

/* One patch. Its area has a copy, so that it can be undone after dwell is killed. */
struct code_change {
    uint64_t address;
    uint32_t group; /* the changes of one function, which are made in the same pause */
    uint8_t size;
    uint8_t is_landing; /* a full jump, put in padding, that a 2-byte jump leads to */
    uint8_t before[JUMP_SIZE];
    uint8_t after[JUMP_SIZE];
};

typedef VECTOR(struct code_change) change_vector;

/* Changes to make or undo. Each round takes them all, and keeps those that must wait for the next.
 */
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

/* Fills the batch with the next changes. False at the end of a round. */
bool change_queue_take(struct change_queue *queue, const struct tracee *tracee,
                       struct change_batch *batch);
/* Keeps a change of the latest batch for the next round. */
void change_queue_keep(struct change_queue *queue, const struct code_change *change);

/* These two compare and change the batch's copy of the code, which the third writes back. */
bool change_batch_holds(const struct change_batch *batch, const struct code_change *change,
                        const uint8_t *bytes);
void change_batch_put(struct change_batch *batch, const struct code_change *change,
                      const uint8_t *bytes);
bool change_batch_write(const struct change_batch *batch, const struct tracee *tracee);
void change_batch_deinit(struct change_batch *batch);
