/* Asks the kernel which user owns a TCP socket in this network namespace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * The owner of the other end of a connection. False if that end is on another machine or has been
 * closed, or if the kernel cannot tell.
 */
bool socket_peer_owner(int connection, uid_t *owner);
/* The owner of a listening socket. False if the kernel cannot tell, here or for its peers. */
bool socket_listener_owner(int listener, uid_t *owner);
/* False in a user namespace such as a rootless container's, which has numbers for only some. */
bool all_users_are_mapped(void);
