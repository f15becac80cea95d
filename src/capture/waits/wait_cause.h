/* What a blocked thread is waiting for. */
#pragma once

#include "capture/processes/process.h"
#include "recording/waits.h"

/* The arguments of a futex wait. Its address is 0 for any other wait. */
struct futex_wait {
    uint64_t address;
    uint32_t operation;
    uint32_t expected;
    bool has_timeout;
};

struct wait_cause {
    enum wait_kind kind;
    bool is_kind_in_doubt; /* the names of the stack's functions may know better */
    const char *call;      /* the system call's name, or NULL */

    /* At most one of these three says what it is on. */
    char *object;
    uint64_t socket;   /* an inode: see socket_names.h */
    uint64_t variable; /* an address in the process */

    int descriptor; /* of the socket */
    struct futex_wait futex;
    bool may_have_holder; /* a lock of a kind that records its owner */
    pid_t holder;         /* or 0 */
    char holder_name[TASK_NAME_SIZE];
    bool is_deadlocked;
};
