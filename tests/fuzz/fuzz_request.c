/*
 * A service's side of the profile header. An input is lines: a token, a method, a target, a
 * traceparent, a name, and then what the request does. That token must get no profile; a good one
 * must get a header that fits, and that `dwell fetch` can read.
 */
#include <dwell_http.h>

#include "fetch/profile_header.h"
#include "fuzz.h"
#include "http/token.h"

#define SECRET "a secret for fuzzing"

enum {
    HEADER_BYTES = 1000,
    OPEN_SPANS = 8
};

struct reply {
    size_t size;
    bool has_profile;
};

static void check_header(void *context, const char *name, const char *value)
{
    struct reply *reply = context;
    reply->size += strlen(name) + strlen(value) + strlen(": \r\n");
    for (const char *at = value; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
    if (strcmp(name, DWELL_HTTP_HEADER) != 0 || strcmp(value, REFUSAL) == 0)
        return;
    struct fetched_profile profile = {0};
    REQUIRE(!profile_header_parse(text_of(value), &profile));
    arena_deinit(&profile.arena);
    reply->has_profile = true;
}

static struct reply serve(dwell_http *http, const dwell_http_incoming *incoming, char *script)
{
    dwell_http_exchange exchange = dwell_http_begin(http, incoming);
    dwell_span spans[OPEN_SPANS] = {0};
    for (char *line; (line = strsep(&script, "\n")) && *line;) {
        dwell_span *span = &spans[(uint8_t)*line / 4 % OPEN_SPANS];
        if (*line % 4 == 0)
            *span = dwell_span_start(line + 1);
        else if (*line % 4 == 1)
            dwell_span_end(*span);
        else
            dwell_span_note(*span, *line % 4 == 2 ? line + 1 : "title", line + 1);
    }
    struct reply reply = {0};
    dwell_http_add_headers(exchange, check_header, &reply);
    dwell_http_end(exchange);
    REQUIRE(reply.size <= HEADER_BYTES);
    return reply;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *lines = copy_prefix((const char *)data, size);
    char *rest = lines;
    dwell_http_incoming incoming = {sizeof incoming};
    incoming.token = strsep(&rest, "\n");
    incoming.method = strsep(&rest, "\n") ?: "GET";
    incoming.target = strsep(&rest, "\n") ?: "/";
    incoming.traceparent = strsep(&rest, "\n");
    incoming.name = strsep(&rest, "\n");
    dwell_http *http = dwell_http_create(
        &(dwell_http_options){sizeof(dwell_http_options), SECRET, 4, HEADER_BYTES});
    REQUIRE(http && !serve(http, &incoming, NULL).has_profile);

    struct token_key key;
    char token[TOKEN_TEXT_SIZE];
    REQUIRE(token_derive_key(&key, SECRET));
    token_create(&key, incoming.method, incoming.target, token);
    incoming.token = token;
    REQUIRE(serve(http, &incoming, rest).has_profile);
    REQUIRE(!serve(http, &incoming, NULL).has_profile);
    dwell_http_destroy(http);
    return 0;
}
