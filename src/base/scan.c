#include "base/scan.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    QUOTED_LENGTH = 60
};

static void advance(struct text *text, size_t count)
{
    text->start += count;
    text->length -= count;
}

static void skip_space(struct text *text)
{
    while (text->length && isspace((unsigned char)*text->start))
        advance(text, 1);
}

struct text text_trim(struct text text)
{
    skip_space(&text);
    while (text.length && isspace((unsigned char)text.start[text.length - 1]))
        text.length--;
    return text;
}

struct lines lines_of(struct text text)
{
    return (struct lines){.rest = text, .line = TEXT("")};
}

bool lines_next(struct lines *lines)
{
    struct text *rest = &lines->rest;
    for (lines->line.length = 0; rest->length && !lines->line.length; lines->number++) {
        if (rest->start[0] == BYTE_ORDER_MARK[0] && text_starts_with(*rest, BYTE_ORDER_MARK))
            advance(rest, strlen(BYTE_ORDER_MARK));
        struct text line = {rest->start, 0};
        while (line.length < rest->length && line.start[line.length] != '\n' &&
               line.start[line.length] != '\r')
            line.length++;
        advance(rest, line.length);
        advance(rest, text_starts_with(*rest, "\r\n") ? 2 : rest->length > 0);
        lines->line = text_trim(line);
        lines->indent = (size_t)(lines->line.start - line.start);
    }
    return lines->line.length > 0;
}

struct error *lines_unexpected(const struct lines *lines, const char *expected)
{
    struct text line = lines->line;
    return error_new("line %zu: expected %s, but found \"%.*s%s\"", lines->number, expected,
                     (int)LESSER(line.length, QUOTED_LENGTH), line.start,
                     line.length > QUOTED_LENGTH ? "..." : "");
}

bool text_contains(struct text text, const char *part)
{
    return memmem(text.start, text.length, part, strlen(part)) != NULL;
}

bool text_split(struct text text, const char *separator, struct text *before, struct text *after)
{
    const char *found = memmem(text.start, text.length, separator, strlen(separator));
    if (found) {
        *before = text_between(text.start, found);
        *after = text_between(found + strlen(separator), text_end(text));
    }
    return found != NULL;
}

bool text_split_last(struct text text, char separator, struct text *before, struct text *after)
{
    const char *found = memrchr(text.start, separator, text.length);
    if (found) {
        *before = text_between(text.start, found);
        *after = text_between(found + 1, text_end(text));
    }
    return found != NULL;
}

bool scan_literal(struct text *text, const char *literal)
{
    skip_space(text);
    bool found = text_starts_with(*text, literal);
    advance(text, found ? strlen(literal) : 0);
    return found;
}

static bool scan_digits(struct text *text, unsigned base, uint64_t *value)
{
    size_t length = 0;
    for (*value = 0; length < text->length; length++) {
        unsigned character = (unsigned char)text->start[length];
        unsigned digit =
            character - '0' < 10 ? character - '0' : (((character | 0x20) - 'a') & 0xff) + 10;
        if (digit >= base)
            break;
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    advance(text, length);
    return length > 0;
}

bool scan_integer(struct text *text, int64_t *value)
{
    struct text rest = *text;
    bool negative = scan_literal(&rest, "-");
    uint64_t magnitude;
    if (!scan_digits(&rest, 10, &magnitude) || magnitude > INT64_MAX)
        return false;
    *value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    *text = rest;
    return true;
}

bool scan_hex(struct text *text, uint64_t *value)
{
    struct text rest = *text;
    scan_literal(&rest, "0x");
    if (!scan_digits(&rest, 16, value))
        return false;
    *text = rest;
    return true;
}

struct text scan_word(struct text *text)
{
    skip_space(text);
    struct text word = {text->start, 0};
    while (word.length < text->length && !isspace((unsigned char)word.start[word.length]))
        word.length++;
    advance(text, word.length);
    return word;
}

bool scan_end(struct text *text)
{
    skip_space(text);
    return !text->length;
}
