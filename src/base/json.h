/*
 * Writes JSON, with its commas and closing brackets. It only ever appends to its buffer, so that
 * may be flushed at any point.
 *
 * Each value has a key if it is a member of an object, and NULL otherwise. A key needs no escaping.
 */
#pragma once

#include "base/buffer.h"

/* Set `text`, and zero the rest. */
struct json_writer {
    struct buffer *text;
    uint64_t open_lists; /* a bit for each open bracket, the innermost lowest: 1 if it is '[' */
    unsigned depth;
    bool needs_comma;
    bool needs_new_line;
};

/* `bracket` is '{' or '['. At most 64 may be open. */
void json_open(struct json_writer *json, const char *key, char bracket);
/* Closes the innermost object or list. */
void json_close(struct json_writer *json);
/* Opens an object that is to be a line of JSON Lines. */
struct json_writer json_begin_line(struct buffer *text);
/* Closes all that is open, and ends the line. */
void json_end_line(struct json_writer *json);
/* Puts the next value or closing bracket on a new line. */
void json_break_line(struct json_writer *json);

void json_add_number(struct json_writer *json, const char *key, int64_t value);
void json_add_unsigned(struct json_writer *json, const char *key, uint64_t value);
/* To six digits. It must be finite. */
void json_add_real(struct json_writer *json, const char *key, double value);
void json_add_flag(struct json_writer *json, const char *key, bool value);
void json_add_text(struct json_writer *json, const char *key, struct text value);
void json_add_string(struct json_writer *json, const char *key, const char *value);
/* For a value in any other form. The caller appends it, as valid JSON, to the returned buffer. */
struct buffer *json_begin_value(struct json_writer *json, const char *key);
