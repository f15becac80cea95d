/* Decides who may use a server that is for one user. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    ACCESS_TOKEN_BYTES = 16,
    ACCESS_PATH_SIZE = 1 + 2 * ACCESS_TOKEN_BYTES + 1,
};

#define UNKNOWN_USER ((uid_t)-1)

struct http_access {
    uid_t owner;       /* UNKNOWN_USER if the kernel cannot tell who connects */
    uid_t sudo_user;   /* or UNKNOWN_USER */
    bool needs_secret; /* even from those two */
    /* Each is a slash and random hex digits, with which a path may begin. */
    char secret[ACCESS_PATH_SIZE];
    char ticket[ACCESS_PATH_SIZE];
    atomic_bool is_ticket_used;
};

struct admission {
    enum {
        ACCESS_REFUSED,
        ACCESS_ADMITTED,
        ACCESS_REDEEMED, /* the ticket: to be redirected to the secret */
    } verdict;
    const char *path; /* without the secret or the ticket */
    uid_t user;       /* of a refused connection; may be UNKNOWN_USER */
};

struct error *http_access_init(struct http_access *access, int listener, bool is_loopback);
/* Any thread may call it. */
struct admission http_access_admit(struct http_access *access, int connection, const char *path);
