#include "profile/formats/perf_header.h"

#include <ctype.h>

/* perf pads numbers on the left, which tells them apart when their neighbours are left out. */
enum {
    ADDRESS_WIDTH = 16,
    PERIOD_WIDTH = 10,
};

#define DIGITS "0123456789"

static bool consists_of(struct text word, const char *characters)
{
    for (size_t i = 0; i < word.length; i++)
        if (!word.start[i] || !strchr(characters, word.start[i]))
            return false;
    return word.length;
}

static bool is_time(struct text word)
{
    struct text seconds, fraction;
    return text_ends_with(word, ":") &&
           text_split((struct text){word.start, word.length - 1}, ".", &seconds, &fraction) &&
           consists_of(seconds, DIGITS) && consists_of(fraction, DIGITS);
}

static bool is_cpu(struct text word)
{
    return word.length > 2 && *word.start == '[' && text_ends_with(word, "]") &&
           consists_of((struct text){word.start + 1, word.length - 2}, "-" DIGITS);
}

static bool is_ids(struct text word)
{
    return consists_of(word, "-/" DIGITS) && isdigit((unsigned char)text_end(word)[-1]);
}

/* The last word of the text. `width` includes the white space before it. */
static struct text last_word(struct text text, size_t *width)
{
    while (text.length && isspace((unsigned char)text_end(text)[-1]))
        text.length--;
    const char *start = text_end(text);
    while (start > text.start && !isspace((unsigned char)start[-1]))
        start--;
    const char *padding = start;
    while (padding > text.start && isspace((unsigned char)padding[-1]))
        padding--;
    *width = (size_t)(text_end(text) - padding);
    return text_between(start, text_end(text));
}

/* An event's own address, as of a page fault, comes before the leaf's. */
static const char *find_leaf(struct text line)
{
    const char *leaf = NULL;
    for (struct text word; line.length;) {
        const char *padding = line.start;
        word = scan_word(&line);
        if (text_end(word) - padding > ADDRESS_WIDTH && word.length <= ADDRESS_WIDTH &&
            consists_of(word, DIGITS "abcdef"))
            leaf = word.start;
    }
    return leaf;
}

/* Reads from the right, as a command's name can hold anything. */
static void read_front(struct text front, bool may_end_in_period, struct perf_header *header)
{
    size_t width;
    struct text word = last_word(front, &width);
#define DROP_WORD() (front = text_between(front.start, word.start), word = last_word(front, &width))
    if (may_end_in_period && consists_of(word, DIGITS) && width >= PERIOD_WIDTH) {
        header->period = word;
        DROP_WORD();
    }
    if (consists_of(word, ":." DIGITS) && text_contains(word, ":")) {
        DROP_WORD(); /* the time of day, and then the date */
        DROP_WORD();
    }
    struct text before = last_word(text_between(front.start, word.start), &(size_t){0});
    if (consists_of(word, "KUHgGMESp") && (is_cpu(before) || is_ids(before)))
        DROP_WORD();
    if (is_cpu(word))
        DROP_WORD();
    if (is_ids(word)) {
        if (!text_split(word, "/", &header->pid, &header->tid))
            header->tid = word;
        DROP_WORD();
    }
    header->command = text_trim(front);
}

/* With no time, a word that ends in a colon could be the command's, as in "tmux: server". */
static struct text find_event(struct text fields)
{
    bool follows_number = false;
    for (struct text word; (word = scan_word(&fields)).length;) {
        if (text_ends_with(word, ":") && (follows_number || !text_trim(fields).length))
            return word;
        follows_number = is_ids(word) || is_cpu(word);
    }
    return (struct text){text_end(fields), 0};
}

struct perf_header perf_header_read(const struct lines *lines)
{
    struct text line = text_between(lines->line.start - lines->indent, text_end(lines->line));
    const char *leaf = find_leaf(line);
    struct text fields = text_between(line.start, leaf ?: text_end(line));
    struct perf_header header = {.has_aligned_leaf = leaf};
    struct text rest = fields;
    for (struct text word; !header.time.length && (word = scan_word(&rest)).length;)
        header.time = is_time(word) ? word : header.time;
    if (header.time.length) {
        read_front(text_between(fields.start, header.time.start), false, &header);
        struct text ahead = rest;
        struct text word = scan_word(&ahead);
        if (consists_of(word, DIGITS)) {
            header.period = word;
            rest = ahead;
            word = scan_word(&ahead);
        }
        if (text_ends_with(word, ":")) {
            header.event = word;
            rest = ahead;
        }
    } else {
        header.event = find_event(fields);
        read_front(text_between(fields.start, header.event.start), true, &header);
        rest = text_between(text_end(header.event), text_end(fields));
    }
    header.event.length -= header.event.length > 0;
    /* After an event, what is not aligned may be the event's own text. */
    header.leaf = text_between(leaf ?: rest.start, text_end(line));
    return header;
}

bool perf_line_is_frame(const struct lines *lines)
{
    struct text line = lines->line;
    struct text address = scan_word(&line);
    return lines->indent && consists_of(address, DIGITS "abcdef") &&
           lines->indent + address.length > ADDRESS_WIDTH &&
           memchr(lines->line.start - lines->indent, '\t', lines->indent);
}

bool perf_line_is_side_band(struct text line)
{
    struct text before, after;
    return text_split(line, "PERF_RECORD_", &before, &after) &&
           (!before.length || text_ends_with(before, " "));
}
