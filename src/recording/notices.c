#include "recording/notices.h"

enum {
    MAX_KEPT_NOTICES = 4096,
    MAX_KEPT_TEXT = 1 << 20,
    MAX_SUMMARY_LINES = 10,
    SUMMARY_WIDTH = 100,
};

bool notice_set_is_full(const struct notice_set *set)
{
    return set->kept.count == MAX_KEPT_NOTICES || set->text_size > MAX_KEPT_TEXT;
}

bool notice_set_add(struct notice_set *set, const char *text, uint32_t scope)
{
    if (!*text)
        return false;
    if (notice_set_is_full(set)) {
        vector_each (notice, &set->kept)
            if (strcmp(string_table_get(&set->texts, notice->text), text) == 0)
                return false;
        set->overflow_scope |= scope;
        return true;
    }
    /* The table numbers its strings from 1, in the order in which they are kept. */
    string_id id = string_table_intern(&set->texts, text);
    if (id <= set->kept.count) {
        set->kept.items[id - 1].scope |= scope;
        return false;
    }
    vector_push(&set->kept, {.text = id, .scope = scope});
    set->text_size += strlen(text);
    return true;
}

void notice_set_add_chunk(struct notice_set *set, const struct chunk *chunk)
{
    vector_each (notice, &chunk->notices) {
        const struct map_entry *stated = map_find(&chunk->notice_scopes, *notice);
        uint32_t scope = stated ? (uint32_t)(stated->number & AFFECTS_EVERYTHING) : 0;
        notice_set_add(set, string_table_get(&chunk->strings, *notice),
                       scope ?: AFFECTS_EVERYTHING);
    }
}

/* Leaves out the remedy, and the cause too if the line would be long. */
static size_t summary_length(const char *text)
{
    const char *remedy = strstr(text, "; ");
    const char *cause = strstr(text, ": ");
    size_t length = remedy ? (size_t)(remedy - text) : strlen(text);
    return length > SUMMARY_WIDTH && cause ? LESSER(length, (size_t)(cause - text)) : length;
}

void notice_set_summarize(const struct notice_set *set, uint32_t scope, struct warnings *warnings)
{
    size_t relevant = 0;
    vector_each (notice, &set->kept) {
        if (!(notice->scope & scope) || ++relevant > MAX_SUMMARY_LINES)
            continue;
        const char *text = string_table_get(&set->texts, notice->text);
        size_t length = summary_length(text);
        warnings_add(warnings, "%.*s%s", (int)length, text,
                     text[length] ? " (see `dwell check`)" : "");
    }
    if (set->overflow_scope & scope)
        warnings_add(warnings, "it has many more warnings (see `dwell check`)");
    else if (relevant > MAX_SUMMARY_LINES)
        warnings_add(warnings, "it has %zu more warning(s) (see `dwell check`)",
                     relevant - MAX_SUMMARY_LINES);
}

void notice_set_deinit(struct notice_set *set)
{
    string_table_deinit(&set->texts);
    vector_free(&set->kept);
    *set = (struct notice_set){0};
}
