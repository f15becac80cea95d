#include "report/tag_rows.h"
#include "report/writers.h"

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
    tag_rows_sum(view, &rows);
    const struct tag_row *first = rows.items;
    vector_each (row, &rows) {
        if (row == &vector_last(&rows) || row[1].key != row->key) {
            write_key(view, first, row + 1, out);
            first = row + 1;
        }
    }
    return NULL;
}
