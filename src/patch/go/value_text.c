/* What a Go function's probes captured, as text. */
#include <inttypes.h>

#include "base/clock.h"
#include "patch/go/signature.h"

enum {
    MAX_SHOWN_ELEMENTS = 8
};

struct peeks {
    struct cursor bytes;
    struct cursor methods; /* these three are of an interface */
    struct cursor value;
    struct cursor message;
};

static struct cursor take_peek(struct cursor *captured)
{
    return cursor_take(captured, cursor_u8(captured));
}

/* With as many digits after the point as it takes. */
static void write_decimal(struct buffer *out, uint64_t amount, uint64_t unit, const char *suffix)
{
    buffer_printf(out, "%" PRIu64 "%s", amount / unit, amount % unit ? "." : "");
    for (amount %= unit; amount; amount %= unit) {
        unit /= 10;
        buffer_add_char(out, (char)('0' + amount / unit));
    }
    buffer_add_string(out, suffix);
}

/* As Go prints it, but with "us", as in the durations of the calls. */
static void write_duration(struct buffer *out, int64_t duration_ns)
{
    const uint64_t minute = 60 * SECOND, hour = 60 * minute;
    uint64_t ns = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
    buffer_add_string(out, duration_ns < 0 ? "-" : "");
    if (ns >= hour)
        buffer_printf(out, "%" PRIu64 "h", ns / hour);
    if (ns >= minute)
        buffer_printf(out, "%" PRIu64 "m", ns % hour / minute);
    if (ns >= SECOND || !ns)
        write_decimal(out, ns % minute, SECOND, "s");
    else if (ns >= MILLISECOND)
        write_decimal(out, ns, MILLISECOND, "ms");
    else
        write_decimal(out, ns, ns >= MICROSECOND ? MICROSECOND : 1,
                      ns >= MICROSECOND ? "us" : "ns");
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
    else if (kind == GO_DURATION)
        write_duration(out, (int64_t)word);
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

static enum go_value_kind kind_of(const struct go_types *types, uint64_t type)
{
    static const enum go_value_kind composite[] = {
        [GO_KIND_CHAN] = GO_POINTER,          [GO_KIND_FUNC] = GO_POINTER,
        [GO_KIND_MAP] = GO_POINTER,           [GO_KIND_POINTER] = GO_POINTER,
        [GO_KIND_SLICE] = GO_SLICE,           [GO_KIND_STRING] = GO_STRING,
        [GO_KIND_UNSAFE_POINTER] = GO_POINTER};
    unsigned kind = go_type_kind(types, type);
    if (!kind || kind > GO_KIND_FLOAT64)
        return kind < COUNT_OF(composite) ? composite[kind] : GO_OTHER;
    if (kind == GO_KIND_INT64 && text_is(go_type_name(types, type), "time.Duration"))
        return GO_DURATION;
    return kind == GO_KIND_BOOL      ? GO_BOOLEAN
           : kind <= GO_KIND_INT64   ? GO_SIGNED
           : kind <= GO_KIND_UINTPTR ? GO_UNSIGNED
                                     : GO_REAL;
}

/* A part of what an interface holds. Only what the first word points to has been captured. */
static void write_held_part(struct buffer *out, const struct go_types *types, struct go_field part,
                            const struct peeks *peeks)
{
    enum go_value_kind kind = kind_of(types, part.type);
    uint64_t words[3] = {0};
    struct cursor bytes = cursor_from(peeks->value, part.offset);
    cursor_copy(&bytes, words, LESSER(part.size, sizeof words));
    if (kind == GO_OTHER)
        buffer_add_string(out, "...");
    else if (bytes.failed)
        buffer_add_char(out, '?');
    else if (kind == GO_STRING)
        write_string(out, part.offset ? cursor_over(NULL, 0) : peeks->message, words[1]);
    else if (kind == GO_SLICE)
        buffer_printf(out, "len=%" PRIu64, words[1]);
    else
        write_scalar(out, kind, words[0], part.size);
}

static void write_held_fields(struct buffer *out, const struct go_types *types, uint64_t type,
                              const struct peeks *peeks)
{
    struct text name;
    struct go_field field;
    for (uint64_t i = 0; (field = go_type_field_at(types, type, i, &name)).type; i++) {
        buffer_add_string(out, i ? ", " : "");
        if (i == MAX_SHOWN_FIELDS) {
            buffer_add_string(out, "...");
            return;
        }
        buffer_printf(out, "%.*s=", TEXT_ARGS(name));
        write_held_part(out, types, field, peeks);
    }
}

static void write_held(struct buffer *out, const struct go_types *types, uint64_t type,
                       uint64_t word, struct peeks peeks)
{
    struct text name = go_type_name(types, type);
    if (!name.length) {
        buffer_add_string(out, "{...}");
        return;
    }
    bool is_structure = go_type_kind(types, type) == GO_KIND_STRUCT;
    if (go_type_is_one_pointer(types, type) && !holds_its_message(name))
        peeks = (struct peeks){.value = cursor_over(&word, sizeof word)};
    buffer_printf(out, "%.*s%c", TEXT_ARGS(name), is_structure ? '{' : '(');
    if (is_structure) {
        write_held_fields(out, types, type, &peeks);
    } else if (holds_its_message(name) && go_type_leads_to_string(types, type)) {
        cursor_u64(&peeks.value);
        write_string(out, peeks.message, cursor_u64(&peeks.value));
    } else if (holds_its_message(name)) {
        write_scalar(out, GO_POINTER, word, sizeof word);
    } else {
        write_held_part(out, types,
                        (struct go_field){.type = type, .size = go_type_size(types, type)}, &peeks);
    }
    buffer_add_char(out, is_structure ? '}' : ')');
}

static void write_value(struct buffer *out, const struct go_signature *signature, uint64_t bias,
                        const struct go_value *value, const uint64_t *words, struct peeks peeks)
{
    const struct go_types *types = &signature->program->types;
    if (value->kind != GO_OTHER && !value->place)
        buffer_add_char(out, '?');
    else if (value->kind >= GO_INTERFACE && !words[0])
        buffer_add_string(out, "nil");
    else if (value->kind == GO_STRING)
        write_string(out, peeks.bytes, words[1]);
    else if (value->kind == GO_SLICE)
        write_slice(out, value, words, peeks.bytes);
    else if (value->kind == GO_INTERFACE)
        write_held(out, types, go_type_in_itab(types, peeks.methods, bias), words[1], peeks);
    else if (value->kind == GO_ANY)
        write_held(out, types, value->is_indirect ? 0 : words[0] - bias, words[1], peeks);
    else if (!write_scalar(out, value->kind, words[0] >> 8 * value->shift, value->size))
        buffer_add_string(out, "{...}");
}

/* What one probe captured. */
struct probe_values {
    const struct go_signature *signature;
    uint64_t bias;
    struct go_capture values;
    uint64_t spare[2]; /* a type's DWARF may understate its size */
    struct peeks peeks[GO_WORDS];
};

static void write_direct(struct buffer *out, const struct probe_values *probe,
                         const struct go_value *value)
{
    if (!value->fields) {
        write_value(out, probe->signature, probe->bias, value,
                    (value->place == IN_FLOAT ? probe->values.floats : probe->values.words) +
                        value->index,
                    probe->peeks[value->index]);
        return;
    }
    buffer_add_char(out, '{');
    for (size_t i = 0; i < value->field_count; i++) {
        buffer_printf(out, "%s%s=", i ? ", " : "", value->fields[i].name);
        write_direct(out, probe, &value->fields[i]);
    }
    buffer_add_string(out, value->has_more_fields ? ", ...}" : "}");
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
    struct probe_values all = {.signature = signature, .bias = bias};
    struct peeks *peeks = all.peeks;
    cursor_copy(&captured, &all.values, sizeof all.values);
    for (int i = 0; i < GO_WORDS; i++)
        peeks[i].bytes =
            sites[of_results].call.strings >> i & 1 ? take_peek(&captured) : cursor_over(NULL, 0);
    for (int i = 0; i + 1 < GO_WORDS; i++) {
        if (sites[of_results].interfaces >> i & 1) {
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
            write_direct(&list, &all, value);
    }
    buffer_printf(out, of_results && count > 1 ? "(%s)" : "%s", buffer_string(&list));
}
