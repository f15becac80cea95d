/* The comments in which Go's debug=1 profiles name their frames. */
#include "base/buffer.h"
#include "profile/formats/legacy.h"

static bool scan_quoted(struct text *text, struct buffer *out)
{
    out->count = 0;
    if (!scan_literal(text, "\""))
        return false;
    for (const char *at = text->start, *end = text_end(*text); at < end; at++) {
        if (*at == '"') {
            *text = text_between(at + 1, end);
            return true;
        }
        /* Other escapes stand for characters that we would print escaped again. */
        if (*at == '\\' && at + 1 < end && (at[1] == '"' || at[1] == '\\'))
            at++;
        buffer_add_char(out, *at);
    }
    return false;
}

/* {"key":"value", "key":"value"} */
static void read_labels(struct legacy *legacy, struct text text)
{
    AUTO_BUFFER struct buffer key = {0};
    AUTO_BUFFER struct buffer value = {0};
    while ((scan_literal(&text, "{") || scan_literal(&text, ",")) && scan_quoted(&text, &key) &&
           scan_literal(&text, ":") && scan_quoted(&text, &value) &&
           legacy->labels.count < PROFILE_MAX_LABELS)
        if (value.count)
            vector_push(&legacy->labels,
                        {.key = profile_intern_text(legacy->profile, buffer_text(&key)),
                         .text = profile_intern_text(legacy->profile, buffer_text(&value))});
}

/* 0xADDRESS NAME+0xOFFSET FILE:LINE */
static void read_frame(struct legacy *legacy, struct text text, u64_vector *frames, bool *has_names)
{
    uint64_t address;
    if (!scan_literal(&text, "0x") || !scan_hex(&text, &address))
        return;
    vector_push(frames, address);
    struct text name;
    struct text file;
    struct text number;
    int64_t line;
    uint64_t offset;
    if (text_split(text, "+0x", &name, &text) && scan_hex(&text, &offset) &&
        text_split_last(text, ':', &file, &number) && scan_integer(&number, &line)) {
        legacy_name_address(legacy, address, text_trim(name), text_trim(file), line);
        *has_names = true;
    }
}

void legacy_read_go_comments(struct legacy *legacy, struct lines *lines)
{
    AUTO_VECTOR u64_vector listed = {0};
    bool has_names = false;
    for (struct lines ahead = *lines; lines_next(&ahead) && scan_literal(&ahead.line, "#");
         *lines = ahead) {
        if (scan_literal(&ahead.line, "labels:"))
            read_labels(legacy, ahead.line);
        else
            read_frame(legacy, ahead.line, &listed, &has_names);
    }
    u64_vector *addresses = &legacy->addresses;
    if (!has_names || addresses->count == legacy->stack_start)
        return;

    /* The comments expand inlined calls, but leave out the runtime at the leaf and at the root. */
    uint64_t root = vector_last(addresses);
    size_t first_listed = legacy->stack_start;
    while (first_listed < addresses->count &&
           addresses->items[first_listed] != vector_at(&listed, 0))
        first_listed++;
    addresses->count = first_listed < addresses->count ? first_listed : legacy->stack_start;
    for (size_t i = legacy->stack_start; i < addresses->count; i++)
        map_insert(&legacy->unnamed_runtime, addresses->items[i]);
    vector_append(addresses, listed.items, listed.count);
    legacy_name_address(legacy, root, TEXT("runtime.goexit"), TEXT(""), 0);
    bool is_listed = false;
    vector_each (address, &listed)
        is_listed |= *address == root;
    if (!is_listed)
        vector_push(addresses, root);
}
