#include "report/writers.h"

struct tag_row {
    string_id key;
    string_id value;
    int64_t weight;
};

typedef VECTOR(struct tag_row) tag_row_vector;

static void sum_tags(const struct view *view, tag_row_vector *rows)
{
    struct profile *profile = view->profile;
    CLEANUP(map_deinit) struct map set_weights = {0};
    vector_each (sample, &profile->samples)
        map_insert(&set_weights, sample->label_set)->number +=
            (uint64_t)view_weight(view, sample).sum;
    CLEANUP(map_deinit) struct map row_ids = {0};
    map_each (set, &set_weights) {
        struct label_list labels = profile_labels(profile, (uint32_t)set->key);
        vector_each (label, &labels) {
            /* Numbers that print alike share a row. */
            string_id value =
                label->text
                    ? label->text
                    : profile_intern(profile,
                                     format_value(label->number, tag_unit(&view->tag_units, label),
                                                  view->output_unit)
                                         .text);
            struct map_entry *row = map_insert(&row_ids, map_key_pair(label->key, value));
            if (!row->number) {
                vector_push(rows, {label->key, value, 0});
                row->number = rows->count;
            }
            vector_at(rows, row->number - 1).weight += (int64_t)set->number;
        }
    }
}

static int compare_rows(const void *left, const void *right, void *profile)
{
    const struct tag_row *a = left;
    const struct tag_row *b = right;
    if (a->key != b->key)
        return strcmp(profile_string(profile, a->key), profile_string(profile, b->key));
    if (llabs(a->weight) != llabs(b->weight))
        return COMPARE(llabs(b->weight), llabs(a->weight));
    return strcmp(profile_string(profile, a->value), profile_string(profile, b->value));
}

static char *share_of(const struct view *view, int64_t weight)
{
    if (view->total <= 0)
        return format_string("%s:", view_figure(view, weight).text);
    return format_string("%s (%s):", view_figure(view, weight).text,
                         view_percent(view, weight).text);
}

static void write_key(const struct view *view, const struct tag_row *first,
                      const struct tag_row *end, struct buffer *out)
{
    int64_t total = 0;
    size_t share_width = 0;
    for (const struct tag_row *row = first; row < end; row++) {
        AUTO_FREE char *share = share_of(view, row->weight);
        share_width = GREATER(share_width, text_width(text_of(share)));
        total += row->weight;
    }
    struct text key = profile_text(view->profile, first->key);
    buffer_printf(out, " %s: Total %s of %s", key.start, view_figure(view, total).text,
                  view_figure(view, view->total).text);
    if (view->total > 0)
        buffer_printf(out, " (%s)", view_percent(view, total).text);
    for (const struct tag_row *row = first; row < end; row++) {
        AUTO_FREE char *share = share_of(view, row->weight);
        buffer_add_char(out, '\n');
        buffer_add_aligned(out, share, text_width(key) + strlen(" : ") + share_width);
        buffer_printf(out, " %s", profile_string(view->profile, row->value));
    }
    buffer_add_string(out, "\n\n");
}

struct error *write_tags(struct view *view, struct buffer *out)
{
    AUTO_VECTOR tag_row_vector rows = {0};
    sum_tags(view, &rows);
    vector_sort_with(&rows, compare_rows, view->profile);
    const struct tag_row *first = rows.items;
    vector_each (row, &rows) {
        if (row == &vector_last(&rows) || row[1].key != row->key) {
            write_key(view, first, row + 1, out);
            first = row + 1;
        }
    }
    return NULL;
}
