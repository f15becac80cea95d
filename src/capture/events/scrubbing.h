/* Takes what belongs to one user or one request out of the texts that rules fetch. */
#pragma once

#include "base/buffer.h"

/* Literals become "?", a list of them becomes one, and comments and line breaks go. */
void scrub_sql(struct text sql, struct buffer *out);
/* The query string goes, and each segment that looks like an id becomes "{id}". */
void scrub_path(struct text path, struct buffer *out);
/* "GET /books/7?key=1 HTTP/1.1" gives "GET /books/{id}". False if the line is not whole. */
bool scrub_request_line(struct text line, struct buffer *out);
/* Nothing is left unless it has the form that W3C Trace Context gives it. */
void scrub_traceparent(struct text header, struct buffer *out);
