/* Keeps other people's text inert wherever it is shown. */
#pragma once

#include "base/buffer.h"

/* Bytes that are not UTF-8 become \xNN. Applying it twice changes nothing. */
void escape_invalid(struct buffer *out, struct text text);
/* So do control characters, which could move a terminal's cursor or forge a line. */
void escape_printable(struct buffer *out, struct text text);
/* For XML's text and attributes. */
void escape_xml(struct buffer *out, struct text text);
/* A JSON string, with its quotes. Bytes that are not UTF-8 become the text \xNN. */
void escape_json(struct buffer *out, struct text text);
/* A value in a URL's query. */
void escape_url(struct buffer *out, struct text text);
/* One word of a shell command, quoted if it has to be. */
void escape_shell_word(struct buffer *out, const char *word);
