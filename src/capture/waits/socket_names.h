/*
 * Names a socket by its peer.
 *
 * /proc shows only a socket's inode. Borrowing the descriptor to ask getpeername would keep the
 * socket open, and in its epoll sets, after the program had closed it. So the inode is looked up in
 * the kernel's table of all sockets. That is slow, and so is done on a worker, for many at once.
 */
#pragma once

#include "base/map.h"
#include "capture/collect/worker.h"
#include "capture/waits/socket_lookup.h"

/* Zeroed, it is ready. */
struct socket_names {
    struct map names; /* an inode to its name, or to NULL while that is being looked up */
    wanted_socket_vector wanted;
    wanted_socket_vector asked; /* a copy of those that the worker has */
    struct worker worker;
    int64_t last_cost_ns;
    int64_t next_lookup_ns;
    int64_t next_repeat_ns;
};

void socket_names_ask(struct socket_names *sockets, uint64_t inode, pid_t tid, int descriptor);
/* NULL if it is not known, or not yet. It lasts until the next socket_names_advance. */
const char *socket_names_find(const struct socket_names *sockets, uint64_t inode);
/* Starts a lookup if one is due, and takes the answers of the last. It never waits. */
void socket_names_advance(struct socket_names *sockets);
/* Appends those that have no answer yet, unless looking them up again would cost too much. */
void socket_names_copy_unanswered(struct socket_names *sockets, wanted_socket_vector *copy);
/* Waits for all the answers. */
void socket_names_finish(struct socket_names *sockets);
void socket_names_deinit(struct socket_names *sockets);
