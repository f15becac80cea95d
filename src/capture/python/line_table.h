/* Decodes a code object's co_linetable, which has had one form since Python 3.11. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

typedef VECTOR(struct line_run {
    uint32_t start; /* a byte offset in the bytecode */
    uint32_t line;
}) line_table;

void line_table_decode(line_table *table, struct cursor bytes, uint32_t first_line);
/* 0 if it has none. */
uint32_t line_table_find(const line_table *table, uint32_t offset);
