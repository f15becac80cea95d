/* Adds the frames of languages that are not compiled ahead of time: Python's, and any JIT's. */
#pragma once

#include "capture/jit/jit_process.h"
#include "capture/processes/process.h"
#include "capture/python/weave.h"

struct runtimes {
    bool is_off; /* the processes cannot be read, as they are of the past */
    struct interpreters python;
    struct map jits; /* by pid */
    /* Of the CPU samples in Python. */
    uint64_t woven_samples;
    uint64_t marked_samples;
    char *notice;
    struct map explained; /* a set of the versions of Python that a notice has named */
};

struct runtime_sample {
    pid_t pid;
    pid_t tid; /* 0: it gets no Python frames */
    int64_t time_ns;
    uint64_t batch_number;
    const struct address_space *space;
    const struct snapshot *snapshot;
    const struct python_reading *python; /* NULL: they are read now */
};

NEVER_NULL struct runtimes *runtimes_create(void);
/* As unwind_with_trail, but it goes on through generated code. Free the trail's extents. */
enum truncation runtimes_unwind(struct runtimes *runtimes, const struct runtime_sample *sample,
                                code_frame_vector *frames, struct unwind_trail *trail);
/* For the frames and the trail that runtimes_unwind gave. */
enum woven runtimes_add_python(struct runtimes *runtimes, const struct runtime_sample *sample,
                               code_frame_vector *frames, const struct unwind_trail *trail,
                               enum truncation truncation);
/* After it has changed. */
void runtimes_note_space(struct runtimes *runtimes, pid_t pid, const struct address_space *space);
/* For a thread that is blocked or stopped. It does nothing unless the process runs Python. */
void runtimes_read_still(struct runtimes *runtimes, pid_t pid, pid_t tid,
                         const struct address_space *space, struct python_reading *reading);
/* Something to tell the user, which is to free; or NULL. */
char *runtimes_take_notice(struct runtimes *runtimes);
/* In each round of the recorder's loop. */
void runtimes_poll(struct runtimes *runtimes);
/* After an exec. */
void runtimes_forget(struct runtimes *runtimes, pid_t pid);
void runtimes_forget_ended(struct runtimes *runtimes);
void runtimes_destroy(struct runtimes *runtimes);
