/* Looks at a process's threads before a pause, without disturbing them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

struct survey {
    /* Threads asleep in recvmsg, which overwrites the size of its control buffer as it returns. */
    VECTOR(struct receiver {
        pid_t tid;
        uint64_t message;
        uint32_t control_size;
    }) receivers;
};

/* Waits, while the process runs, for a moment at which a pause would be short and harmless. */
struct error *survey_await_calm(struct survey *survey, pid_t pid, int64_t deadline_ns);
/* The msg_controllen with which the thread called recvmsg, or 0 if it was not seen waiting. */
uint32_t survey_control_size(const struct survey *survey, pid_t tid, uint64_t message);
void survey_deinit(struct survey *survey);
