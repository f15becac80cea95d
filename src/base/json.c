#include "base/json.h"

#include "base/escape.h"

enum {
    MAX_DEPTH = 64
};

static void break_line_if_asked(struct json_writer *json)
{
    if (json->needs_new_line)
        buffer_add_char(json->text, '\n');
    json->needs_new_line = false;
}

struct buffer *json_begin_value(struct json_writer *json, const char *key)
{
    struct buffer *text = json->text;
    if (json->needs_comma)
        buffer_add_char(text, ',');
    json->needs_comma = true;
    break_line_if_asked(json);
    if (key) {
        buffer_add_char(text, '"');
        buffer_add_string(text, key);
        buffer_add_string(text, "\":");
    }
    return text;
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
    if (json->depth++ == MAX_DEPTH)
        abort();
    buffer_add_char(json_begin_value(json, key), bracket);
    json->open_lists = json->open_lists << 1 | (bracket == '[');
    json->needs_comma = false;
}

void json_close(struct json_writer *json)
{
    if (!json->depth--)
        abort();
    break_line_if_asked(json);
    buffer_add_char(json->text, json->open_lists & 1 ? ']' : '}');
    json->open_lists >>= 1;
    json->needs_comma = true;
}

struct json_writer json_begin_line(struct buffer *text)
{
    struct json_writer json = {.text = text};
    json_open(&json, NULL, '{');
    return json;
}

void json_end_line(struct json_writer *json)
{
    while (json->depth)
        json_close(json);
    buffer_add_char(json->text, '\n');
}

void json_break_line(struct json_writer *json)
{
    json->needs_new_line = true;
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

void json_add_number(struct json_writer *json, const char *key, int64_t value)
{
    struct buffer *out = json_begin_value(json, key);
    if (value < 0)
        buffer_add_char(out, '-');
    add_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_add_unsigned(struct json_writer *json, const char *key, uint64_t value)
{
    add_digits(json_begin_value(json, key), value);
}

void json_add_real(struct json_writer *json, const char *key, double value)
{
    buffer_printf(json_begin_value(json, key), "%.6g", value);
}

void json_add_flag(struct json_writer *json, const char *key, bool value)
{
    buffer_add_string(json_begin_value(json, key), value ? "true" : "false");
}

void json_add_text(struct json_writer *json, const char *key, struct text value)
{
    escape_json(json_begin_value(json, key), value);
}

void json_add_string(struct json_writer *json, const char *key, const char *value)
{
    json_add_text(json, key, text_of(value));
}
