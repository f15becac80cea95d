/* Writes JSON's members and elements into a buffer, with the commas between them. */
#pragma once

#include "base/buffer.h"

/* Begins a member; or with a NULL key, an element of a list. A key needs no escaping. */
void json_key(struct buffer *out, const char *key);
/* `bracket` is '{' or '['. */
void json_open(struct buffer *out, const char *key, char bracket);
void json_add_number(struct buffer *out, const char *key, int64_t value);
void json_add_unsigned(struct buffer *out, const char *key, uint64_t value);
void json_add_flag(struct buffer *out, const char *key, bool value);
void json_add_text(struct buffer *out, const char *key, struct text value);
void json_add_string(struct buffer *out, const char *key, const char *value);
