/* Finds the processes that the recorded program starts, whether or not they are ever sampled. */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/vector.h"

struct family {
    pid_t root;
    int64_t start_ns; /* CLOCK_BOOTTIME: no older process is a member, except the root */
    struct map known; /* the processes of the last search, ours or not */
};

void family_init(struct family *family, pid_t root, int64_t start_ns);
/* Appends the living members, the root among them. It reads only the processes that are new. */
void family_list(struct family *family, u32_vector *pids);
void family_deinit(struct family *family);
