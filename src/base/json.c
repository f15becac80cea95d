#include "base/json.h"

#include "base/escape.h"

void json_key(struct buffer *out, const char *key)
{
    if (out->count && !strchr("{[,\n", vector_last(out)))
        buffer_add_char(out, ',');
    if (!key)
        return;
    buffer_add_char(out, '"');
    buffer_add_string(out, key);
    buffer_add_string(out, "\":");
}

void json_open(struct buffer *out, const char *key, char bracket)
{
    json_key(out, key);
    buffer_add_char(out, bracket);
}

/* Not printf, which would take most of the time of a long listing. */
static void add_digits(struct buffer *out, uint64_t value)
{
    char digits[20];
    char *first = digits + sizeof digits;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    buffer_add_text(out, text_between(first, digits + sizeof digits));
}

void json_add_number(struct buffer *out, const char *key, int64_t value)
{
    json_key(out, key);
    if (value < 0)
        buffer_add_char(out, '-');
    add_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_add_unsigned(struct buffer *out, const char *key, uint64_t value)
{
    json_key(out, key);
    add_digits(out, value);
}

void json_add_flag(struct buffer *out, const char *key, bool value)
{
    json_key(out, key);
    buffer_add_string(out, value ? "true" : "false");
}

void json_add_text(struct buffer *out, const char *key, struct text value)
{
    json_key(out, key);
    escape_json(out, value);
}

void json_add_string(struct buffer *out, const char *key, const char *value)
{
    json_add_text(out, key, text_of(value));
}
