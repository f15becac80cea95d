#include <dwell_http.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "http/nonces.h"
#include "http/reply.h"

enum {
    DEFAULT_NONCE_COUNT = 4096,
    DEFAULT_HEADER_BYTES = 3000,
    LEAST_HEADER_BYTES = 1000,
    MOST_HEADER_BYTES = 1 << 20,
    /* The three names, "no-store", and the punctuation of their lines. */
    HEADER_OVERHEAD = 64,
    /* Below these, an exchange's `reply` is the room for its headers. */
    REPLY_NOTHING = 0,
    REPLY_REFUSAL = 1,
};

struct dwell_http {
    struct token_key key;
    struct nonces *nonces;
    size_t header_bytes;
    bool hides_refusals;
};

/* A caller of another release has a struct of another size. What it lacks is 0. */
static void copy_sized(void *copy, size_t size, const size_t *given)
{
    memset(copy, 0, size);
    if (given)
        memcpy(copy, given, *given < size ? *given : size);
}

dwell_http *dwell_http_create(const dwell_http_options *given)
{
    dwell_http_options options;
    copy_sized(&options, sizeof options, given ? &given->size : NULL);
    size_t header_bytes = options.header_bytes ? options.header_bytes : DEFAULT_HEADER_BYTES;
    if ((given && given->size < offsetof(dwell_http_options, nonce_count)) ||
        header_bytes < LEAST_HEADER_BYTES || header_bytes > MOST_HEADER_BYTES) {
        errno = EINVAL;
        return NULL;
    }
    dwell_http *http = options.secret && *options.secret ? calloc(1, sizeof *http) : NULL;
    if (!http)
        return NULL;
    http->header_bytes = header_bytes;
    http->hides_refusals = options.hides_refusals;
    http->nonces = nonces_create(options.nonce_count ? options.nonce_count : DEFAULT_NONCE_COUNT);
    if (http->nonces && token_derive_key(&http->key, options.secret))
        return http;
    dwell_http_destroy(http);
    return NULL;
}

void dwell_http_destroy(dwell_http *http)
{
    if (!http)
        return;
    if (http->nonces)
        nonces_destroy(http->nonces);
    sodium_memzero(http, sizeof *http);
    free(http);
}

static uint64_t choose_reply(dwell_http *http, const dwell_http_incoming *incoming)
{
    struct token token;
    if (!http || !incoming->token || !token_parse(incoming->token, &token))
        return REPLY_NOTHING;
    if (incoming->method && incoming->target &&
        token_is_signed(&token, &http->key, incoming->method, incoming->target) &&
        nonces_admit(http->nonces, &token))
        return http->header_bytes;
    return http->hides_refusals ? REPLY_NOTHING : REPLY_REFUSAL;
}

/* By W3C Trace Context: a later version may have more fields, and no id is all zeroes. */
static bool is_traceparent(const char *text)
{
    static const size_t lengths[] = {2, 32, 16, 2};
    const char *at = text;
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; at += lengths[i++]) {
        if ((i && *at++ != '-') || strspn(at, "0123456789abcdef") != lengths[i] ||
            (lengths[i] > 2 && strspn(at, "0") == lengths[i]))
            return false;
    }
    return strncmp(text, "ff", 2) != 0 && (!*at || (*at == '-' && strncmp(text, "00", 2) != 0));
}

dwell_http_exchange dwell_http_begin(dwell_http *http, const dwell_http_incoming *given)
{
    dwell_http_incoming incoming;
    copy_sized(&incoming, sizeof incoming, given ? &given->size : NULL);
    int saved_errno = errno;
    dwell_http_exchange exchange = {NULL, choose_reply(http, &incoming)};
    errno = saved_errno;
    if (exchange.reply <= REPLY_REFUSAL && !dwell_is_recorded())
        return exchange;
    /* A request that is still current is another client's, whose notes this one must not get. */
    dwell_request_switch(NULL);
    exchange.request = dwell_request_begin(incoming.name);
    if (incoming.traceparent && is_traceparent(incoming.traceparent))
        dwell_notef("traceparent", "%.55s", incoming.traceparent);
    return exchange;
}

void dwell_http_add_headers(dwell_http_exchange exchange,
                            void (*add)(void *context, const char *name, const char *value),
                            void *context)
{
    if (exchange.reply == REPLY_REFUSAL)
        add(context, DWELL_HTTP_HEADER, REFUSAL);
    if (exchange.reply <= REPLY_REFUSAL)
        return;
    int saved_errno = errno;
    size_t room = exchange.reply - HEADER_OVERHEAD;
    dwell_timings *timings = dwell_request_timings(exchange.request);
    char *server_timing = timings ? malloc(room) : NULL;
    if (server_timing && reply_write_server_timing(timings, server_timing, room / 6)) {
        size_t used = strlen(server_timing) + 1;
        if (reply_write_profile(timings, server_timing + used, room - used)) {
            add(context, DWELL_HTTP_HEADER, server_timing + used);
            add(context, "Server-Timing", server_timing);
            add(context, "Cache-Control", "no-store");
        }
    }
    free(server_timing);
    dwell_timings_free(timings);
    errno = saved_errno;
}

void dwell_http_end(dwell_http_exchange exchange)
{
    dwell_request_end(exchange.request);
}
