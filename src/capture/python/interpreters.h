/*
 * Reads the Python frames of threads, from outside their processes.
 *
 * A sample has a copy of the C stack, but Python keeps its frames elsewhere, and they change every
 * microsecond. So they are read while the thread cannot run:
 *
 *   sample of        who reads the frames                          the thread meanwhile
 *   perf events      a thread of dwell's on the same processor     is preempted: see sample_watch.h
 *   a wait           the drain thread                              is blocked
 *   ptrace           the drain thread                              is stopped
 *   heap, the timer  the thread itself: runtime/core/python_copy.c
 *
 * Only the kernel decides on preemption, so a perf sample's reading is checked. It is exact if it
 * was prompt and the C stack is as the sample has it. Any other is late: it counts only if two
 * walks agree, and the sample has the addresses of its innermost frame and of that frame's
 * bytecode. weave.h then checks it against the native frames.
 */
#pragma once

#include "capture/python/code_objects.h"
#include "unwind/address_space.h"
#include "unwind/snapshot.h"

enum python_trust {
    PYTHON_UNREAD,
    PYTHON_LATE,
    PYTHON_EXACT,
};

/* Zeroed, it is unread. */
struct python_reading {
    enum python_trust trust;
    bool is_cut; /* it lacks the outer frames */
    /* As a list of struct python_frame is: see wire/python.h. */
    VECTOR(struct python_step {
        uint64_t loop; /* an address in the loop's C frame; 0 if this is a Python frame */
        uint32_t function;
        uint32_t line;
    }) steps;
    struct buffer stack; /* of a late one: the inner part of the C stack, as it was by then */
};

void python_reading_deinit(struct python_reading *reading);

/* Only the drain thread adds and forgets. Any thread may read. */
struct interpreters {
    pthread_rwlock_t lock;
    struct map by_pid;
    struct module *module; /* of Python's frames */
};

void interpreters_init(struct interpreters *interpreters);
/* Call it before reading the process. False unless the space has a Python whose frames are known.
 */
bool interpreters_note(struct interpreters *interpreters, pid_t pid,
                       const struct address_space *space);
void interpreters_forget(struct interpreters *interpreters, pid_t pid);
void interpreters_deinit(struct interpreters *interpreters);

/* For a thread that is blocked or stopped. */
void interpreters_read_still(struct interpreters *interpreters, pid_t pid, pid_t tid,
                             struct python_reading *reading);
/* For a thread that may have run since its sample. False if the process has not been noted. */
bool interpreters_read_after(struct interpreters *interpreters, pid_t pid, pid_t tid,
                             const struct snapshot *sample, int64_t sample_ns,
                             struct python_reading *reading);
/* For the frames that a thread has written into its sample. */
void interpreters_adopt(struct interpreters *interpreters, pid_t pid, struct cursor frames,
                        bool is_cut, struct python_reading *reading);
