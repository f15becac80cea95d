/*
 * Each entry begins with a byte that has its top bit set, then four bits for its form, and three
 * for how many instructions it covers, less one. No other byte has that top bit, so columns are
 * skipped unread.
 */
#include "capture/python/line_table.h"

enum {
    ENTRY_MARK = 0x80,
    FORM_SAME_LINE = 10, /* this and the next two add 0, 1 or 2 to the line */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    MORE_DIGITS = 0x40,
    INSTRUCTION_SIZE = 2,
};

/* Six bits a byte, the lowest first. The lowest bit of all is the sign. */
static uint32_t read_change(struct cursor *bytes)
{
    uint32_t value = 0;
    uint8_t byte = MORE_DIGITS;
    for (unsigned shift = 0; shift < 32 && byte & MORE_DIGITS; shift += 6) {
        byte = cursor_u8(bytes);
        value |= (uint32_t)(byte & (MORE_DIGITS - 1)) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

void line_table_decode(line_table *table, struct cursor bytes, uint32_t first_line)
{
    for (uint32_t offset = 0, line = first_line; cursor_left(&bytes);) {
        uint8_t head = cursor_u8(&bytes);
        unsigned form = head >> 3 & 15;
        if (!(head & ENTRY_MARK))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_change(&bytes);
        else if (form > FORM_SAME_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_SAME_LINE;
        if (!table->count || vector_last(table).line != line)
            vector_push(table, {.start = offset, .line = line});
        offset += ((head & 7U) + 1) * INSTRUCTION_SIZE;
    }
}

uint32_t line_table_find(const line_table *table, uint32_t offset)
{
    size_t after = vector_upper_bound(table, start, offset);
    return after ? table->items[after - 1].line : 0;
}
