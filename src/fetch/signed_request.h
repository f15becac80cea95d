/* Sends one HTTP request with a token, once, and follows no redirect. */
#pragma once

#include "base/file.h"

struct signed_request {
    const char *url;
    const char *method;           /* NULL: GET, or POST if it has a body */
    VECTOR(const char *) headers; /* as curl's -H takes them */
    bool has_body;
    struct buffer body;
    const char *secret;
    const char *ca_file;
    int64_t timeout_ns; /* 0: none */
};

struct signed_reply {
    long status;
    char *profile; /* the header's value, or NULL */
    char *location;
    int64_t clock_ahead_s; /* ours, of the server's Date; 0 if it sent none */
    uint64_t body_size;
};

/* `body` takes the reply's, and may be NULL. */
struct error *signed_request_send(const struct signed_request *request, struct output *body,
                                  struct signed_reply *reply);
void signed_reply_deinit(struct signed_reply *reply);
