/* The page as one file: its own modules, and the answers to the questions that they will ask. */
#pragma once

#include "web/site.h"

/* What a file holds only if the user asks, as it may be private. */
struct saved_parts {
    bool notes;
    bool source;
    bool commands;
};

/* `left_out` gets a sentence, which the page shows too. */
struct error *saved_page_write(struct site *site, struct saved_parts parts, struct buffer *out,
                               struct buffer *left_out);
