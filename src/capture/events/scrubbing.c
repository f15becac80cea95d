#include "capture/events/scrubbing.h"

#include <ctype.h>

#include "base/scan.h"

enum {
    /* "v2" and "oauth2" are words. From this length on, a segment with a digit is an id. */
    SHORTEST_ID = 8,
    LONGEST_WORD = 32,
};

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

static const char *after(const char *at, const char *end, struct text closing)
{
    const char *found = memmem(at, (size_t)(end - at), closing.start, closing.length);
    return found ? found + closing.length : end;
}

/*
 * Whether a backslash escapes a quote depends on the server and its settings. Either guess could
 * turn a later literal inside out, so after such a quote all the rest counts as the literal.
 */
static const char *after_string(const char *at, const char *end)
{
    for (char quote = *at++; at < end; at++) {
        if (*at == quote && at[-1] == '\\')
            return end;
        if (*at == quote && (++at == end || *at != quote))
            return at;
    }
    return end;
}

/* The end of the literal that starts there, or NULL. */
static const char *after_literal(const char *at, const char *end)
{
    const char *next = at + 1;
    if (*at == '\'')
        return after_string(at, end);
    if (isdigit((unsigned char)*at)) {
        while (next < end && (is_in_word(*next) || *next == '.'))
            next++;
        return next;
    }
    if (*at != '$' || (next < end && isdigit((unsigned char)*next)))
        return NULL;
    while (next < end && is_in_word(*next))
        next++;
    return next < end && *next == '$' ? after(next + 1, end, text_between(at, next + 1)) : NULL;
}

static void add_placeholder(struct buffer *out, size_t start)
{
    struct text before = text_trim((struct text){buffer_string(out) + start, out->count - start});
    if (text_ends_with(before, "?,"))
        out->count = (size_t)(text_end(before) - 1 - out->items);
    else
        buffer_add_char(out, '?');
}

void scrub_sql(struct text sql, struct buffer *out)
{
    size_t start = out->count;
    for (const char *at = sql.start, *end = text_end(sql), *next; at < end; at = next) {
        struct text rest = text_between(at, end);
        next = text_starts_with(rest, "--")   ? after(at, end, TEXT("\n"))
               : text_starts_with(rest, "/*") ? after(at + 2, end, TEXT("*/"))
               : isspace((unsigned char)*at)  ? at + 1
                                              : NULL;
        if (next) {
            if (out->count > start && vector_last(out) != ' ')
                buffer_add_char(out, ' ');
            continue;
        }
        if ((next = after_literal(at, end))) {
            add_placeholder(out, start);
            continue;
        }
        /* Double quotes are a name's in the standard, but a string's in MySQL and old SQLite. */
        next = *at == '"' ? after_string(at, end) : at + 1;
        bool is_plain = true;
        for (const char *inside = at + 1; inside + 1 < next; inside++)
            is_plain &= is_in_word(*inside);
        while ((is_in_word(*at) || *at == '$') && next < end && is_in_word(*next))
            next++;
        buffer_add_text(out, is_plain ? text_between(at, next) : TEXT("?"));
    }
    while (out->count > start && (vector_last(out) == ' ' || vector_last(out) == ';'))
        out->count--;
}

static bool looks_like_id(struct text segment)
{
    size_t digits = 0;
    for (size_t i = 0; i < segment.length; i++)
        digits += isdigit((unsigned char)segment.start[i]) != 0;
    return segment.length > LONGEST_WORD || memchr(segment.start, '@', segment.length) ||
           (digits && (digits == segment.length || segment.length >= SHORTEST_ID));
}

void scrub_path(struct text path, struct buffer *out)
{
    const char *at = path.start, *end = memchr(at, '?', path.length) ?: text_end(path);
    while (at < end) {
        struct text segment = text_between(at, memchr(at, '/', (size_t)(end - at)) ?: end);
        buffer_add_text(out, looks_like_id(segment) ? TEXT("{id}") : segment);
        at += segment.length;
        if (at < end)
            buffer_add_char(out, *at++);
    }
}

bool scrub_request_line(struct text line, struct buffer *out)
{
    struct text method = scan_word(&line), target = scan_word(&line), rest;
    if (!scan_literal(&line, "HTTP/"))
        return false;
    /* A proxy is given a whole URL, which may have a password. */
    if (*target.start != '/' && text_split(target, "://", &rest, &target) &&
        !text_split(target, "/", &rest, &target))
        target = TEXT("");
    buffer_printf(out, "%.*s %s", TEXT_ARGS(method), text_starts_with(target, "/") ? "" : "/");
    scrub_path(target, out);
    return true;
}

void scrub_traceparent(struct text header, struct buffer *out)
{
    struct text form = TEXT("xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx");
    for (size_t i = 0; i < form.length; i++)
        if (i == header.length ||
            (form.start[i] == '-' ? header.start[i] != '-'
                                  : !isxdigit((unsigned char)header.start[i])))
            return;
    buffer_add(out, header.start, form.length);
}
