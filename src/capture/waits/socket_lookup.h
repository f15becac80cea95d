/*
 * Finds sockets by their inodes in the kernel's tables of all sockets.
 *
 * sock_diag(7) goes through a table in about a twentieth of the time that /proc/PID/net takes, but
 * sees only dwell's own network namespace.
 */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "base/vector.h"

struct wanted_socket {
    uint64_t inode;
    pid_t tid; /* of a thread that has it */
    int descriptor;
    char *name; /* the answer, or NULL */
};

typedef VECTOR(struct wanted_socket) wanted_socket_vector;

/* Names those that it finds. It is slow, and any thread may call it. */
void sockets_look_up(wanted_socket_vector *sockets);

/* From a line of /proc/PID/net/tcp, tcp6, udp or udp6. To free; NULL unless it is of a socket. */
char *socket_line_name(struct text line, uint64_t *inode);
