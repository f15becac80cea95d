/* The recorder's side of the shared session: yields the records of all rings, in their order. */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"
#include "base/min_heap.h"
#include "capture/session/doorkeeper.h"
#include "capture/session/shared_pool.h"
#include "capture/session/thread_ids.h"

struct ring_record {
    struct wire_header header;
    pid_t pid;
    pid_t tid;
    uint32_t image;
    struct cursor bytes; /* the whole record. The program can change them while they are read */
};

struct ring_state {
    uint32_t extent;
    uint32_t capacity;
    uint64_t owner;
    pid_t tid;
    struct record_ring_header *header;
    uint64_t tail;
    uint64_t head;
    struct wire_header next;
    /* The order of its latest request for hooks, or record of callers. */
    uint64_t open_order;
};

/* Zeroed, it has no session and yields nothing. */
struct ring_reader {
    int descriptor;
    struct session *session;
    struct shared_pool pool;
    struct event_settings events; /* ours, as a program can change the session's */
    char *setting;                /* for the program's environment */
    VECTOR(struct ring_state) rings;
    min_heap pending; /* the rings that have a record, by its order */
    uint64_t damaged_rings;
    struct doorkeeper *doorkeeper; /* or NULL */
    struct thread_ids thread_ids;
};

struct error *ring_reader_init(struct ring_reader *reader, struct event_settings events,
                               struct call_settings calls);
/*
 * Lets in processes from other namespaces. Call it after the program has been forked: with a first
 * thread glibc handles signal 33, and a program would no longer inherit its disposition.
 */
void ring_reader_open_doorway(struct ring_reader *reader);
/* Delivers the records up to this moment. True if a ring was filling up fast. */
bool ring_reader_drain(struct ring_reader *reader,
                       void (*deliver)(void *context, const struct ring_record *), void *context);
/*
 * Answers the record of that order, however long ago it was delivered. False if its ring has been
 * freed since, so that nobody waits for the answer.
 */
bool ring_reader_reply(struct ring_reader *reader, uint64_t order, uint64_t offset, uint64_t size);
/* See `pid_questions` in struct session. */
void ring_reader_answer_pid_questions(const struct ring_reader *reader);
bool ring_reader_has_unread(struct ring_reader *reader, pid_t pid);
/* Frees the empty rings of threads that ended without saying so, as `is_over` tells. */
void ring_reader_sweep(struct ring_reader *reader,
                       bool (*is_over)(void *context, pid_t pid, pid_t tid, uint32_t image),
                       void *context);
/* Tells every process to stop writing. */
void ring_reader_end(struct ring_reader *reader);
void ring_reader_deinit(struct ring_reader *reader);
