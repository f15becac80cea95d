/*
 * How a process in other namespaces joins the session.
 *
 * From another user or PID namespace it cannot open /proc/RECORDER/fd, and it may not know the id
 * under which the recorder sees it. So it connects to an abstract Unix socket, and sends the value
 * of DWELL_SESSION. The kernel tells the recorder who that is, in the recorder's own ids. The
 * answer is that process id as a uint32_t, with the session's descriptor.
 *
 * Every local user can connect, or take the name once the recorder has gone. So each side first
 * checks that the other is the same user.
 */
#pragma once

#include "wire/gate.h"

enum {
    LONGEST_SESSION_VALUE = 128
};

/* In the memfd's name, this precedes the number of seccomp filters that the recorder runs under. */
#define FILTER_COUNT_MARK "-seccomp-filters-"

static inline struct refusal_address doorway_address_of(const char *session)
{
    struct refusal_address address = refusal_address_of(session);
    static const char prefix[] = "\0dwell-sessions-";
    for (size_t i = 0; i < sizeof prefix - 1; i++)
        address.name[i] = prefix[i];
    return address;
}
