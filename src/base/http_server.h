/* Answers GET requests, each connection on a thread of its own. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_SEE_OTHER = 303,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONFLICT = 409,
    HTTP_UNAVAILABLE = 503,
};

struct http_exchange {
    const char *path; /* decoded, and without the secret and the query */
    struct MHD_Connection *connection;
    /* The reply, which starts as an empty 200 of plain text. */
    enum http_status status;
    const char *content_type;
    const char *const *headers; /* names and values in turn, then NULL; or NULL */
    struct buffer body;
};

/* A parameter of the query, decoded; NULL if there is none. */
const char *http_parameter(const struct http_exchange *exchange, const char *name);
/* Makes the error the reply, and frees it. Does nothing for NULL. */
void http_refuse(struct http_exchange *exchange, enum http_status status, struct error *error);

struct http_server_options {
    const char *address; /* PORT or :PORT, on loopback; or HOST:PORT. Port 0 is any free one */
    /* Off loopback, take any Host header, and not only an address or this machine's name. */
    bool has_other_names;
    void (*answer)(void *context, struct http_exchange *exchange);
    void *context;
    /* Answer only the user who started it, or whoever has its secret. See http_access.c. */
    bool is_private;
    /* Told of a local user who was refused on loopback, and of the URL that would let them in. */
    void (*on_refusal)(uid_t user, const char *secret_url);
};

struct http_server;

/* Loads libmicrohttpd, as http_server_create does. */
struct error *http_server_load(void);
/* Binds the port, and starts no thread. */
struct error *http_server_create(const struct http_server_options *options,
                                 struct http_server **result);
/* The threads inherit the caller's blocked signals. */
struct error *http_server_start(struct http_server *server);
/* "http://HOST:PORT", followed by "/SECRET" if the server needs that. */
const char *http_server_url(const struct http_server *server);
bool http_server_needs_secret(const struct http_server *server);
/*
 * A URL that leads this user to `page`, such as "/?view=top", and is of no use to others who see
 * it. To free; NULL if there can be none. Call it once, before the server starts.
 */
char *http_server_browser_url(struct http_server *server, const char *page);
/* Waits for the answers that are being made. Takes NULL. */
void http_server_destroy(struct http_server *server);
