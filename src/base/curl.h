/*
 * libcurl, loaded on first use. It brings thirty other libraries, which would add 10 ms to the
 * start of every command: more than most reports take.
 */
#pragma once

#define CURL_DISABLE_DEPRECATION /* what replaces CURLOPT_PROTOCOLS is newer than Ubuntu 22.04 */
#include <curl/curl.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    MAX_HEADERS_SIZE = 1 << 20 /* of a reply. Older releases of libcurl have no limit */
};

extern struct curl_functions {
    __typeof__(curl_easy_init) *create;
    __typeof__(curl_easy_setopt) *set;
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_getinfo) *get;
    __typeof__(curl_easy_strerror) *describe;
    __typeof__(curl_easy_cleanup) *destroy;
    __typeof__(curl_slist_append) *append;
    __typeof__(curl_slist_free_all) *free_list;
    __typeof__(curl_url) *create_url;
    __typeof__(curl_url_set) *set_url;
    __typeof__(curl_url_get) *get_url;
    __typeof__(curl_url_cleanup) *destroy_url;
    __typeof__(curl_getdate) *parse_date;
    __typeof__(curl_easy_unescape) *unescape;
    __typeof__(curl_free) *free;
} curl;

/* Fills `curl`. Any thread may call it, any number of times. */
struct error *curl_load(void);

/* Each file may be NULL. */
struct tls_settings {
    const char *authority_file;
    const char *certificate_file;
    const char *private_key_file;
    bool skips_verification;
};

/*
 * Every handle comes from here, after curl_load. It speaks only HTTP and HTTPS. Do not make it
 * follow redirections: whether to use a proxy has to be decided again for each URL.
 */
NEVER_NULL CURL *http_client_create(struct tls_settings tls);
/* Loopback is reached directly; for other hosts, http_proxy, no_proxy and the like decide. */
void http_client_set_url(CURL *handle, const char *url);
/* From now on, `headers` has those of the last reply. */
void http_client_keep_headers(CURL *handle, struct buffer *headers);
/* The value of the first of that name, to free; or NULL. */
char *http_headers_copy_value(const struct buffer *headers, const char *name);
/* For CLEANUP. */
void http_client_destroy(CURL **handle);

/* An empty URL, for `curl.set_url`. */
NEVER_NULL CURLU *url_create(void);
/* To free; NULL if the URL has no such part. */
char *url_copy_part(CURLU *url, CURLUPart part, unsigned flags);
/* For CLEANUP. */
void url_destroy(CURLU **url);
