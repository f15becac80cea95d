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
} curl;

/* Fills `curl`. Any thread may call it, any number of times. */
struct error *curl_load(void);
