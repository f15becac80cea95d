#include "base/escape.h"

#include <ctype.h>

#include <locale.h>
#include <pthread.h>
#include <wchar.h>

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* The length of the character that starts the text, or 0 if it has to be escaped. */
static size_t allowed_length(const char *start, const char *end, bool allow_controls)
{
    wchar_t character = (unsigned char)*start;
    size_t length = 1;
    if (character >= 0x80) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, load_utf8_locale);
        locale_t previous = uselocale(utf8_locale);
        length = mbrtowc(&character, start, (size_t)(end - start), &(mbstate_t){0});
        uselocale(previous);
        if (length > 4 || character > 0x10ffff || character == 0xfffe || character == 0xffff)
            return 0;
    }
    bool is_control = character < ' ' || (character >= 0x7f && character < 0xa0);
    return is_control && !allow_controls ? 0 : length;
}

static void escape_bytes(struct buffer *out, struct text text, bool allow_controls)
{
    for (const char *at = text.start, *end = text_end(text); at < end;) {
        const char *run = at;
        for (size_t length; at < end && (length = allowed_length(at, end, allow_controls));)
            at += length;
        buffer_add_text(out, text_between(run, at));
        if (at < end)
            buffer_printf(out, "\\x%02x", (unsigned char)*at++);
    }
}

void escape_invalid(struct buffer *out, struct text text)
{
    escape_bytes(out, text, true);
}

void escape_printable(struct buffer *out, struct text text)
{
    escape_bytes(out, text, false);
}

void escape_xml(struct buffer *out, struct text text)
{
    for (const char *at = text.start; at < text_end(text); at++) {
        if (*at && strchr("<>&\"'", *at))
            buffer_printf(out, "&#%d;", *at);
        else
            buffer_add_char(out, *at);
    }
}

void escape_json(struct buffer *out, struct text text)
{
    buffer_add_char(out, '"');
    for (const char *at = text.start, *end = text_end(text); at < end;) {
        const char *run = at;
        for (size_t length;
             at < end && *at != '"' && *at != '\\' && (length = allowed_length(at, end, false));)
            at += length;
        buffer_add_text(out, text_between(run, at));
        if (at == end)
            break;
        /* A control character's code is its last byte. */
        size_t length = allowed_length(at, end, true);
        if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (length)
            buffer_printf(out, "\\u%04x", (unsigned char)at[length - 1]);
        else
            buffer_printf(out, "\\\\x%02x", (unsigned char)*at);
        at += GREATER(length, 1);
    }
    buffer_add_char(out, '"');
}

void escape_url(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.start[i];
        buffer_printf(out, isalnum(byte) ? "%c" : "%%%02X", byte);
    }
}

void escape_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, plain)]) {
        buffer_add_string(out, word);
        return;
    }
    buffer_add_char(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_string(out, "'\\''");
        else
            buffer_add_char(out, *word);
    }
    buffer_add_char(out, '\'');
}
