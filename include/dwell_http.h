/*
 * Lets a client that knows the service's secret ask for one request's profile, which comes back in
 * the reply's headers. It works with any server library; docs/http-protocol.md has the protocol.
 * Link with `pkg-config --libs dwell-http`, or with the CMake target dwell::http.
 *
 * Any thread may call these. They are not signal-safe. -DDWELL_DISABLE removes them too.
 */
#ifndef DWELL_HTTP_H
#define DWELL_HTTP_H

#include <dwell.h>

/* In a request it holds the token, and in the reply the profile. */
#define DWELL_HTTP_HEADER "X-Dwell-Profile"
/* Tokens are signed with a key that is derived from this and the secret. */
#define DWELL_HTTP_SALT "dwell request profile v1"

#ifdef __cplusplus
extern "C" {
#endif

/* Holds the key, and the tokens that were used. Processes forked after its creation share it. */
typedef struct dwell_http dwell_http;

/* Set `size` to the size of the struct. A field that is 0 has its default. */
typedef struct dwell_http_options {
    size_t size;
    const char *secret;  /* NULL or empty: nobody can ask for a profile */
    size_t nonce_count;  /* how many tokens can be taken in 90 seconds: 4,096 */
    size_t header_bytes; /* for all the headers that dwell adds to a reply: 3,000; at least 1,000 */
    bool hides_refusals; /* then a client cannot tell that the service has profiles */
} dwell_http_options;

/* NULL if there is no secret, or, with errno set, on failure. Every call takes NULL, as "off". */
DWELL_API dwell_http *dwell_http_create(const dwell_http_options *options);
DWELL_API void dwell_http_destroy(dwell_http *http);

/* Set `size` to the size of the struct. A header that is absent is NULL. */
typedef struct dwell_http_incoming {
    size_t size;
    const char *name; /* to group requests by, such as "GET /users/:id" */
    const char *method;
    const char *target;      /* the path and query, as they were sent */
    const char *token;       /* the header DWELL_HTTP_HEADER */
    const char *traceparent; /* the header of that name. A valid one becomes a note */
} dwell_http_incoming;

typedef struct dwell_http_exchange {
    dwell_request *request; /* NULL if nobody would see it; for dwell_request_switch */
    uint64_t reply;         /* private */
} dwell_http_exchange;

/* Begins a request if the token is good or the process is being recorded. */
DWELL_API dwell_http_exchange dwell_http_begin(dwell_http *http,
                                               const dwell_http_incoming *incoming);

/*
 * Call it just before sending the reply's headers. It calls `add` for each header to add, usually
 * none. The values are printable ASCII, and good until `add` returns.
 */
DWELL_API void dwell_http_add_headers(dwell_http_exchange exchange,
                                      void (*add)(void *context, const char *name,
                                                  const char *value),
                                      void *context);

/* Ends the request. */
DWELL_API void dwell_http_end(dwell_http_exchange exchange);

#if !DWELL_ON

DWELL_INLINE_ dwell_http_exchange dwell_no_exchange_(size_t unused)
{
    dwell_http_exchange exchange = {(dwell_request *)NULL, 0};
    return (void)unused, exchange;
}

DWELL_CONSTANT_(dwell_no_http_, dwell_http *, (dwell_http *)NULL)

#define dwell_http_create(...) dwell_no_http_(DWELL_UNMADE_(dwell_http_create(__VA_ARGS__)))
#define dwell_http_destroy(...) DWELL_VOID_(dwell_http_destroy(__VA_ARGS__))
#define dwell_http_begin(...) dwell_no_exchange_(DWELL_UNMADE_(dwell_http_begin(__VA_ARGS__)))
#define dwell_http_add_headers(...) DWELL_VOID_(dwell_http_add_headers(__VA_ARGS__))
#define dwell_http_end(...) DWELL_VOID_(dwell_http_end(__VA_ARGS__))

#endif

#ifdef __cplusplus
}
#endif

#endif
