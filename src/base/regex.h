/*
 * Regular expressions, in PCRE2's syntax, which includes Go's. One thread uses each.
 *
 * A user's pattern is first tried as a literal name, so that `net/http.(*conn).serve` or
 * `libc.so.6+0x1a40` can be pasted. It then need not be a valid expression.
 */
#pragma once

#include "base/error.h"
#include "base/string_table.h"

struct regex;

#define AUTO_REGEX CLEANUP(regex_destroy_pointee)

/* An empty or NULL pattern gives NULL, which stands for "not set". */
struct error *regex_create(const char *pattern, struct regex **result);
/* For a pattern of our own. */
NEVER_NULL struct regex *regex_create_fixed(const char *pattern);
bool regex_matches(struct regex *regex, struct text subject);
/* Stricter: `operator()` is only a name, though as an expression it matches every operator. */
bool regex_matches_function(struct regex *regex, struct text name);
/* Whether regex_matches_function takes it only as a name. */
bool regex_is_name(const struct regex *regex);
/* Remembers the answer for each id, so always pass the same table. */
bool regex_matches_id(struct regex *regex, const struct string_table *strings, string_id id);
/* A group of a fixed pattern's last match; empty if it took no part. */
struct text regex_group(const struct regex *regex, size_t number);
/* Whether every match so far was decided. One that takes too long is not, nor any after it. */
struct error *regex_check(const struct regex *regex);
void regex_destroy(struct regex *regex);
void regex_destroy_pointee(struct regex **regex);
