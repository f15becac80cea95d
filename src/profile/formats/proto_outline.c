/* Protobuf has no framing, so profiles joined with `cat` are told apart by their shape. */
#include "profile/formats/proto.h"
#include "profile/formats/proto_fields.h"

/* Every profile's string table starts with the empty string. */
static bool is_empty_string(const struct field *field)
{
    return field->number == PROFILE_STRING && !cursor_left(&field->bytes);
}

static bool has_its_wire_type(const struct field *field)
{
    if (field->number >= PROFILE_FIELDS || field->number == PROFILE_COMMENT)
        return true;
    return field->is_sized ==
           (field->number <= PROFILE_STRING || field->number == PROFILE_PERIOD_TYPE);
}

struct proto_outline proto_outline(struct text bytes)
{
    size_t runs[PROFILE_FIELDS] = {0};
    size_t empty_strings = 0;
    uint64_t previous = 0;
    struct cursor message = cursor_over(bytes.start, bytes.length);
    for (struct field field; next_field(&message, &field) && has_its_wire_type(&field);
         previous = field.number) {
        empty_strings += is_empty_string(&field);
        if (field.number < PROFILE_FIELDS && field.number != previous)
            runs[field.number]++;
    }
    bool repeats = runs[PROFILE_TIME] > 1 || runs[PROFILE_PERIOD_TYPE] > 1 ||
                   (runs[PROFILE_SAMPLE_TYPE] > 1 && runs[PROFILE_SAMPLE_TYPE] <= empty_strings);
    return (struct proto_outline){.is_proto = runs[PROFILE_SAMPLE_TYPE] || empty_strings,
                                  .is_whole = !message.failed && !cursor_left(&message),
                                  .is_concatenated = repeats && empty_strings > 1};
}

size_t proto_first_length(struct text bytes, size_t hint)
{
    /* The next starts between the two empty strings, most likely with the field this one did. */
    uint64_t first = 0;
    uint64_t previous = 0;
    size_t boundary = 0;
    bool has_strings = false;
    struct cursor message = cursor_over(bytes.start, bytes.length);
    struct field field;
    for (size_t offset = 0; next_field(&message, &field);
         offset = bytes.length - cursor_left(&message), previous = field.number) {
        first = first ? first : field.number;
        bool starts_alike = field.number == first && (previous != first || is_empty_string(&field));
        if (has_strings && (offset == hint || (starts_alike && (!hint || boundary != hint))))
            boundary = offset;
        if (is_empty_string(&field) && boundary)
            return boundary;
        has_strings |= is_empty_string(&field);
    }
    return bytes.length;
}
