/* Reads text formats. Each function takes what it reads off the front, or leaves it and fails. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct lines {
    struct text rest;
    size_t number;    /* of `line`, from 1 */
    struct text line; /* without the white space around it */
    size_t indent;    /* how many bytes of that came before it */
};

struct lines lines_of(struct text text);
/*
 * Moves to the next line that is not blank. LF, CRLF and CR all end a line. Any line may start with
 * a byte order mark, as after `cat`.
 */
bool lines_next(struct lines *lines);
/* "line 12: expected …, but found "…"" */
NEVER_NULL MUST_CHECK struct error *lines_unexpected(const struct lines *lines,
                                                     const char *expected);

struct text text_trim(struct text text);
bool text_contains(struct text text, const char *part);
/* Splits at the first or last separator, which goes to neither side. False if there is none. */
bool text_split(struct text text, const char *separator, struct text *before, struct text *after);
bool text_split_last(struct text text, char separator, struct text *before, struct text *after);

/* These pass over white space first. */
bool scan_literal(struct text *text, const char *literal);
bool scan_integer(struct text *text, int64_t *value);
/* With or without "0x". */
bool scan_hex(struct text *text, uint64_t *value);
/* Up to the next white space; empty at the end. */
struct text scan_word(struct text *text);
bool scan_end(struct text *text);
