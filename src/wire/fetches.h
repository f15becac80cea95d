/*
 * What a hook reads for a rule, such as a request's path: see patch/rules.h. A fetch starts at a
 * register, follows pointers, and ends in a number or a text.
 *
 * The results are the text of an EVENT_VALUES. Each is a 16-bit length and that many bytes.
 */
#pragma once

#include <stdint.h>

enum {
    MAX_FETCHES = 4,
    MAX_FETCH_LOADS = 4,
    MAX_FETCHED_TEXT = 1000,
    MAX_FETCH_KEY = 24,
    MAX_FETCH_RESULTS = MAX_FETCHES * (2 + MAX_FETCHED_TEXT),
};

enum fetch_kind {
    FETCH_NUMBER = 1,
    FETCH_C_STRING,
    FETCH_GO_STRING, /* its length is in the word after its pointer */
    /* The first string under the list's key, in a map[string][]string. */
    FETCH_GO_BUCKET_MAP,
    FETCH_GO_SWISS_MAP, /* from Go 1.24 */
};

struct fetch {
    uint8_t kind; /* 0 ends the list */
    uint8_t word; /* among the registers of arguments, or in Go of results too */
    uint8_t load_count;
    uint8_t is_trusted; /* the pointers are known to be good, and need no system call to follow */
    uint16_t offsets[MAX_FETCH_LOADS]; /* each load reads a word at that offset from the last */
};

/* It lies just before the site, if that has SITE_HAS_FETCHES. */
struct fetch_list {
    struct fetch items[MAX_FETCHES];
    /* A bucket or a group of the one map that is read. It starts with a byte for each of 8 slots.
     */
    struct map_group {
        uint16_t size;
        uint16_t keys, key_stride;
        uint16_t values, value_stride;
        uint16_t overflow; /* of a bucket */
    } group;
    uint32_t key_length;
    char key[MAX_FETCH_KEY];
};

static inline const struct fetch_list *fetches_before(const void *site)
{
    return (const struct fetch_list *)site - 1;
}
