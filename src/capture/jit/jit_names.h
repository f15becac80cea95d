/*
 * Takes the marks of a compiler's tiers off a name, so that a function is one row.
 *
 *   JS:*parse /app/a.js:12:7                  parse          in /app/a.js, from line 12
 *   JS:~ /app/a.js:30:1                       (anonymous a.js:30)
 *   py::Shop.sell:/app/shop.py                Shop.sell      in /app/shop.py
 *   int shop.Cart.add(java.lang.String, int)  shop.Cart.add
 */
#pragma once

#include "base/buffer.h"

struct jit_source {
    struct text file; /* within the raw name; may be empty */
    uint32_t line;
};

/* Appends the clean name. One of no known form stays as it is. */
struct jit_source jit_name_clean(struct text raw, struct buffer *name);
