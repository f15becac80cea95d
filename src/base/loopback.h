/* Which addresses and names stand for this machine's loopback interface. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* 127.0.0.0/8, also when mapped into IPv6, and ::1. */
bool address_is_loopback(const struct sockaddr *address);
/*
 * Whether a connection to this name or address stays on loopback. An IPv6 address has no brackets.
 * DNS is not asked: behind a proxy it may never answer, and it would learn the name.
 */
bool host_is_loopback(const char *host);
