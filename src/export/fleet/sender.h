/* Gets uploads to a destination, with retries, and counts what became of them. */
#pragma once

#include "export/fleet/upload_queue.h"

struct sender {
    struct destination destination;
    struct blocking_queue queue;
    /* Is told, on the sender's thread, when uploads begin to fail and when they work again. */
    void (*notify)(void *context, char *line_to_free);
    void *context;
    int64_t not_before_ns; /* as the last Retry-After asked */
    bool is_failing;
    uint64_t sent_items;
    uint64_t failed_items;
};

/* Once the destination is set up. */
void sender_init(struct sender *sender);
/* For upload sinks. The first waits, and fails if the upload does; the second only queues. */
struct error *sender_send(void *sender, struct upload *upload);
struct error *sender_queue(void *sender, struct upload *upload);
/* A thread's function: sends what is queued, until the queue is closed. */
void *sender_run(void *sender);
/* From now on it has one timeout left. */
void sender_close(struct sender *sender);
/* To free. */
NEVER_NULL char *sender_summary(const struct sender *sender);
void sender_deinit(struct sender *sender);
