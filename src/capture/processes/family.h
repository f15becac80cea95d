/*
 * Finds the recorded processes, whether or not they are ever sampled. They are the founders, and
 * all that descend from one and were born during the recording.
 */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/vector.h"

/* The command, or a process that dwell has attached to. */
struct founder {
    int64_t birth_ns;    /* CLOCK_BOOTTIME; it tells the process from a later one with its id */
    int64_t attached_ns; /* 0 if it has been recorded since it started */
};

/* Zeroed, there are none. */
struct founders {
    struct map by_pid;
    uint64_t additions;
};

void founders_add(struct founders *founders, pid_t pid, int64_t attached_ns);
/* When dwell attached to the process that has this id now, or 0 if it did not. */
int64_t founders_attached_ns(const struct founders *founders, pid_t pid);
void founders_forget_gone(struct founders *founders);
void founders_deinit(struct founders *founders);

struct family {
    const struct founders *founders;
    uint64_t additions; /* of founders, at the last search */
    int64_t start_ns;   /* CLOCK_BOOTTIME */
    struct map known;   /* the processes of the last search, ours or not */
};

/* `start_ns` is the recording's, on CLOCK_MONOTONIC. */
void family_init(struct family *family, const struct founders *founders, int64_t start_ns);
/* Appends the living members. It reads only the processes that are new. */
void family_list(struct family *family, u32_vector *pids);
void family_deinit(struct family *family);
