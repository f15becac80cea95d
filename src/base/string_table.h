/* Gives each distinct string a small number. Number 0 is the empty string. Zeroed is empty. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/vector.h"

typedef uint32_t string_id;

struct string_table {
    VECTOR(struct text) strings; /* string N is item N - 1 */
    struct id_index index;
    struct arena arena;
};

string_id string_table_add(struct string_table *table, struct text text);
/* Gives the text the next id, even if it has one. Looking it up does not find that id. */
void string_table_append(struct string_table *table, struct text text);
/* Gives an id another text. Looking up either text afterwards may yield a new id. */
void string_table_replace(struct string_table *table, string_id id, struct text text);
/* The copy shares the bytes of the original, which must outlive it. */
void string_table_init_copy(struct string_table *copy, const struct string_table *table);
void string_table_deinit(struct string_table *table);

static inline string_id string_table_intern(struct string_table *table, const char *string)
{
    return string_table_add(table, text_of(string));
}

/* The bytes are NUL-terminated, and stay in place for the life of the table. */
static inline struct text string_table_text(const struct string_table *table, string_id id)
{
    return id ? table->strings.items[id - 1] : TEXT("");
}

static inline const char *string_table_get(const struct string_table *table, string_id id)
{
    return string_table_text(table, id).start;
}

/* One more than the highest id. */
static inline size_t string_table_size(const struct string_table *table)
{
    return table->strings.count + 1;
}
