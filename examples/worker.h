/* A thread that runs queries for requests, which meanwhile get on with something else. */
#ifndef WORKER_H
#define WORKER_H

#include <stdint.h>

#include "store.h"

/* The caller sets the first three fields, which are store_query's arguments. */
struct job {
    struct rows *rows;
    const char *sql;
    const char *argument;

    uint64_t request_id;
    bool is_done;
    bool succeeded;
    struct job *next;
};

bool worker_start(void);
void worker_stop(void);

void worker_submit(struct job *job);
/* Every job must be waited for. Returns whether its query succeeded. */
bool worker_wait(const struct job *job);

#endif
