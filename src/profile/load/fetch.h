/* Profiles that a server makes on request, as net/http/pprof does. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct fetch_options {
    int64_t seconds; /* 0 or less: as the URL says */
    int64_t timeout; /* in seconds; 0 or less: enough for `seconds` */
    const char *tls_cert;
    const char *tls_key;
    const char *tls_ca;
};

/* "http://…", "https://…", "https+insecure://…" or "HOST:PORT/…", unless a file has that name. */
bool source_is_url(const char *source);
/* `announce` is told the full URL before the wait begins. */
struct error *fetch_url(const char *source, const struct fetch_options *options,
                        void (*announce)(const char *line), struct buffer *body);
/* Keeps a fetched profile where pprof does, as it cannot be fetched again. `path` is to free. */
struct error *fetch_save_copy(const struct profile *profile, char **path);
