/* Captured arguments and results, as text. */
#include <inttypes.h>
#include <stdio.h>

#include "patch/signature.h"

enum {
    WORDS = ARGUMENT_REGISTERS + MAX_STACK_WORDS
};

void write_quoted(struct buffer *out, struct text text, char quote)
{
    static const char special[] = "\n\r\t\\";
    buffer_add_char(out, quote);
    for (const char *at = text.start; at < text_end(text); at++) {
        const char *found = *at ? strchr(special, *at) : NULL;
        if (found || *at == quote)
            buffer_printf(out, "\\%c", found ? "nrt\\"[found - special] : quote);
        else if ((unsigned char)*at < ' ')
            buffer_printf(out, "\\x%02x", *at);
        else
            buffer_add_char(out, *at);
    }
    buffer_add_char(out, quote);
}

/* Moves past a captured string, and gives it with its first byte. */
static struct cursor take_string(struct cursor *captured)
{
    struct cursor string = *captured;
    uint8_t length = cursor_u8(captured);
    cursor_take(captured, length == STRING_UNREADABLE ? 0 : LESSER(length, MAX_CAPTURED_STRING));
    return string;
}

static bool write_string(struct buffer *out, struct cursor string)
{
    uint8_t length = cursor_u8(&string);
    struct text text = cursor_text(cursor_take(&string, LESSER(length, MAX_CAPTURED_STRING)));
    if (length == STRING_UNREADABLE || string.failed)
        return false;
    write_quoted(out, text, '"');
    buffer_add_string(out, length == STRING_GOES_ON ? "..." : "");
    return true;
}

static bool write_enumerator(struct buffer *out, const struct enumerator *list, uint64_t value,
                             uint64_t mask)
{
    while (list->name && (list->value & mask) != value)
        list++;
    if (list->name)
        buffer_add_string(out, list->name);
    return list->name;
}

/* With the fewest digits that still tell it from its neighbours. */
void write_real(struct buffer *out, const uint64_t *words, size_t size)
{
    union {
        float single;
        double twice;
        long double extended;
    } value = {.extended = 0};
    memcpy(&value, words, LESSER(size, sizeof value));
    long double wide = size == sizeof(float)    ? value.single
                       : size == sizeof(double) ? value.twice
                                                : value.extended;
    char text[64];
    for (int digits = 6; digits <= 21; digits++) {
        snprintf(text, sizeof text, "%.*Lg", digits, wide);
        if (wide == (size == sizeof(float)    ? strtof(text, NULL)
                     : size == sizeof(double) ? strtod(text, NULL)
                                              : strtold(text, NULL)))
            break;
    }
    buffer_add_string(out, text);
}

static void write_value(struct buffer *out, const struct described_value *value,
                        const uint64_t *words, struct cursor string)
{
    unsigned spare_bits = value->size && value->size < 8 ? 64 - 8U * value->size : 0;
    uint64_t bits = *words << spare_bits >> spare_bits;
    if (value->kind == VALUE_OTHER)
        buffer_add_string(out, "{...}");
    else if (!value->place || value->kind == VALUE_VOID)
        buffer_add_char(out, '?');
    else if (value->kind == VALUE_REAL || value->kind == VALUE_LONG_REAL)
        write_real(out, words, value->size);
    else if (value->kind == VALUE_BOOLEAN)
        buffer_add_string(out, bits & 1 ? "true" : "false");
    else if (value->kind == VALUE_CHARACTER)
        write_quoted(out, (struct text){.start = &(char){(char)bits}, .length = 1}, '\'');
    else if (value->kind == VALUE_UNSIGNED)
        buffer_printf(out, "%" PRIu64, bits);
    else if (value->kind == VALUE_POINTER ||
             (value->kind == VALUE_STRING && !write_string(out, string)))
        buffer_printf(out, bits ? "0x%" PRIx64 : "NULL", bits);
    else if (value->kind == VALUE_SIGNED ||
             (value->kind == VALUE_ENUM &&
              !write_enumerator(out, value->enumerators, bits, UINT64_MAX >> spare_bits)))
        buffer_printf(out, "%" PRId64, (int64_t)(bits << spare_bits) >> spare_bits);
}

void signature_write_arguments(const struct signature *signature, struct cursor captured,
                               struct buffer *out)
{
    struct call_site site = {0};
    struct captured_arguments values = {0};
    struct cursor strings[WORDS] = {0};
    signature_describe_site(signature, &site);
    cursor_copy(&captured, &values,
                sizeof values - (MAX_STACK_WORDS - site.stack_words) * sizeof(uint64_t));
    for (int i = 0; i < WORDS; i++)
        strings[i] = site.strings >> i & 1 ? take_string(&captured) : cursor_over(NULL, 0);
    for (size_t i = 0; i < signature->count && !captured.failed; i++) {
        const struct described_value *value = &signature->parameters[i];
        buffer_printf(out, "%s%s%s", i ? ", " : "", value->name ? value->name : "",
                      value->name ? "=" : "");
        write_value(out, value,
                    value->place == IN_FLOAT
                        ? &values.floats[(size_t)value->index * WORDS_PER_FLOAT]
                        : &values.words[value->index],
                    strings[value->index]);
    }
    if (signature->is_variadic && !captured.failed)
        buffer_add_string(out, signature->count ? ", ..." : "...");
}

void signature_write_result(const struct signature *signature, struct cursor captured,
                            struct buffer *out)
{
    const struct described_value *value = &signature->result;
    struct captured_result result;
    cursor_copy(&captured, &result, sizeof result);
    if (value->kind != VALUE_VOID && !captured.failed)
        write_value(out, value,
                    value->kind == VALUE_LONG_REAL ? result.long_real
                    : value->kind == VALUE_REAL    ? &result.real
                                                   : &result.word,
                    captured);
}
