/*
 * libcurl, loaded on first use. It brings thirty other libraries, which would add 10 ms to the
 * start of every command: more than most reports take.
 */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

extern struct curl_functions {
    __typeof__(curl_easy_init) *create;
    __typeof__(curl_easy_setopt) *set;
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_getinfo) *get;
    __typeof__(curl_easy_strerror) *describe;
    __typeof__(curl_easy_cleanup) *destroy;
    __typeof__(curl_easy_header) *header;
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
