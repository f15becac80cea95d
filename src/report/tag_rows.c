#include "report/tag_rows.h"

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

void tag_rows_sum(const struct view *view, tag_row_vector *rows)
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
                vector_push(
                    rows,
                    {.key = label->key, .value = value, .weight = 0, .is_number = !label->text});
                row->number = rows->count;
            }
            vector_at(rows, row->number - 1).weight += (int64_t)set->number;
        }
    }
    vector_sort_with(rows, compare_rows, profile);
}
