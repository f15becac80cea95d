#include "base/string_table.h"

string_id string_table_add(struct string_table *table, struct text text)
{
    if (!text.length)
        return 0;
    uint64_t hash = hash_bytes(text.start, text.length);
    id_index_each (candidate, &table->index, hash)
        if (text_equal(table->strings.items[candidate.id], text))
            return candidate.id + 1;
    id_index_add(&table->index, hash, table->strings.count);
    string_table_append(table, text);
    return (string_id)table->strings.count;
}

void string_table_append(struct string_table *table, struct text text)
{
    text.start = arena_strndup(&table->arena, text.start, text.length);
    vector_push(&table->strings, text);
}

void string_table_replace(struct string_table *table, string_id id, struct text text)
{
    text.start = arena_strndup(&table->arena, text.start, text.length);
    table->strings.items[id - 1] = text;
}

void string_table_init_copy(struct string_table *copy, const struct string_table *table)
{
    *copy = (struct string_table){0};
    vector_append(&copy->strings, table->strings.items, table->strings.count);
    id_index_init_copy(&copy->index, &table->index);
}

void string_table_deinit(struct string_table *table)
{
    vector_free(&table->strings);
    id_index_deinit(&table->index);
    arena_deinit(&table->arena);
}
