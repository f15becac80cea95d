/* What a Go function's probes captured, as text. */
#include <inttypes.h>

#include "patch/go/signature.h"

enum {
    MAX_SHOWN_ELEMENTS = 8
};

struct peeks {
    struct cursor bytes;
    struct cursor methods; /* these three are of an error */
    struct cursor value;
    struct cursor message;
};

static struct cursor take_peek(struct cursor *captured)
{
    return cursor_take(captured, cursor_u8(captured));
}

static bool write_scalar(struct buffer *out, enum go_value_kind kind, uint64_t word, size_t size)
{
    unsigned spare_bits = size && size < sizeof word ? 64 - 8 * (unsigned)size : 0;
    word = word << spare_bits >> spare_bits;
    if (kind == GO_SIGNED)
        buffer_printf(out, "%" PRId64, (int64_t)(word << spare_bits) >> spare_bits);
    else if (kind == GO_UNSIGNED)
        buffer_printf(out, "%" PRIu64, word);
    else if (kind == GO_BOOLEAN)
        buffer_add_string(out, word ? "true" : "false");
    else if (kind == GO_REAL)
        write_real(out, &word, size == sizeof(float) ? size : sizeof word);
    else if (kind == GO_POINTER)
        buffer_printf(out, word ? "0x%" PRIx64 : "nil", word);
    return kind >= GO_SIGNED && kind <= GO_POINTER;
}

static void write_string(struct buffer *out, struct cursor bytes, uint64_t length)
{
    struct cursor shown = cursor_take(&bytes, LESSER(length, MAX_CAPTURED_STRING));
    if (shown.failed) {
        buffer_add_char(out, '?');
        return;
    }
    write_quoted(out, cursor_text(shown), '"');
    buffer_add_string(out, length > MAX_CAPTURED_STRING ? "..." : "");
}

static void write_slice(struct buffer *out, const struct go_value *value, const uint64_t *words,
                        struct cursor bytes)
{
    if (!words[0]) {
        buffer_add_string(out, "nil");
        return;
    }
    buffer_printf(out, "%s len=%" PRIu64 " cap=%" PRIu64 " {", value->type_name, words[1],
                  words[2]);
    for (uint64_t i = 0; i < words[1]; i++) {
        uint64_t element = 0;
        cursor_copy(&bytes, &element, value->element_size);
        buffer_add_string(out, i ? ", " : "");
        if (i == MAX_SHOWN_ELEMENTS || bytes.failed ||
            !write_scalar(out, value->element_kind, element, value->element_size)) {
            buffer_add_string(out, "...");
            break;
        }
    }
    buffer_add_char(out, '}');
}

static bool holds_its_message(struct text type)
{
    return text_is(type, "*errors.errorString") || text_is(type, "*fmt.wrapError") ||
           text_is(type, "*fmt.wrapErrors") || text_is(type, "runtime.errorString");
}

static void write_error(struct buffer *out, const struct go_types *types, uint64_t bias,
                        const uint64_t *words, struct peeks peeks)
{
    uint64_t descriptor = go_type_in_itab(types, peeks.methods, bias);
    struct text type = go_type_name(types, descriptor);
    uint64_t first = cursor_u64(&peeks.value);
    buffer_add_text(out, type.length ? type : TEXT("error"));
    buffer_add_char(out, '(');
    if (holds_its_message(type) && go_type_leads_to_string(types, descriptor))
        write_string(out, peeks.message, cursor_u64(&peeks.value));
    else if (text_is(type, "syscall.Errno") && !peeks.value.failed)
        write_scalar(out, GO_UNSIGNED, first, sizeof first);
    else if (text_starts_with(type, "*"))
        write_scalar(out, GO_POINTER, words[1], sizeof first);
    else
        buffer_add_string(out, "...");
    buffer_add_char(out, ')');
}

static void write_value(struct buffer *out, const struct go_signature *signature, uint64_t bias,
                        const struct go_value *value, const uint64_t *words, struct peeks peeks)
{
    bool is_interface = value->kind == GO_ERROR || value->kind == GO_INTERFACE;
    if (value->kind != GO_OTHER && !value->place)
        buffer_add_char(out, '?');
    else if (is_interface && !words[0])
        buffer_add_string(out, "nil");
    else if (value->kind == GO_STRING)
        write_string(out, peeks.bytes, words[1]);
    else if (value->kind == GO_SLICE)
        write_slice(out, value, words, peeks.bytes);
    else if (value->kind == GO_ERROR)
        write_error(out, &signature->program->types, bias, words, peeks);
    else if (!write_scalar(out, value->kind, words[0] >> 8 * value->shift, value->size))
        buffer_add_string(out, "{...}");
}

/* Only the value itself was captured, and nothing that it points at in turn. */
static void write_indirect(struct buffer *out, const struct go_signature *signature,
                           const struct go_value *value, struct cursor pointee)
{
    uint64_t words[3] = {0};
    size_t size = value->kind == GO_OTHER    ? 0
                  : value->kind == GO_SLICE  ? 3 * sizeof *words
                  : value->kind >= GO_STRING ? 2 * sizeof *words
                                             : value->size;
    struct cursor bytes = cursor_from(pointee, value->offset);
    cursor_copy(&bytes, words, size);
    struct cursor none = cursor_over(NULL, 0);
    if (bytes.failed)
        buffer_add_char(out, '?');
    else
        write_value(out, signature, 0, value, words,
                    (struct peeks){.bytes = none, .methods = none, .value = none, .message = none});
}

void go_signature_write(const struct go_signature *signature, bool of_results, uint64_t bias,
                        struct cursor captured, struct buffer *out)
{
    struct go_site sites[2] = {0};
    go_signature_describe_sites(signature, &sites[0], &sites[1]);
    struct {
        struct go_capture values;
        uint64_t spare[2]; /* a type's DWARF may understate its size */
    } all = {0};
    struct peeks peeks[GO_WORDS] = {0};
    cursor_copy(&captured, &all.values, sizeof all.values);
    for (int i = 0; i < GO_WORDS; i++)
        peeks[i].bytes =
            sites[of_results].call.strings >> i & 1 ? take_peek(&captured) : cursor_over(NULL, 0);
    for (int i = 0; i + 1 < GO_WORDS; i++) {
        if (sites[of_results].errors >> i & 1) {
            peeks[i].methods = take_peek(&captured);
            peeks[i].value = take_peek(&captured);
            peeks[i].message = take_peek(&captured);
        }
    }
    AUTO_BUFFER struct buffer list = {0};
    size_t count = 0;
    for (const struct go_value *value = signature->values;
         value < signature->values + signature->count && !captured.failed; value++) {
        if (value->is_result != of_results)
            continue;
        buffer_add_string(&list, count++ ? ", " : "");
        if (!of_results && value->name[0] != '~')
            buffer_printf(&list, "%s=", value->name);
        if (value->is_indirect)
            write_indirect(&list, signature, value, peeks[value->index].bytes);
        else
            write_value(&list, signature, bias, value,
                        (value->place == IN_FLOAT ? all.values.floats : all.values.words) +
                            value->index,
                        peeks[value->index]);
    }
    buffer_printf(out, of_results && count > 1 ? "(%s)" : "%s", buffer_string(&list));
}
