#include "report/request_table.h"

#include <inttypes.h>

#include "base/escape.h"
#include "profile/units.h"

enum {
    COLUMN_WIDTH = 10
};

void request_table_add(struct request_table *table, const char *name, uint64_t id,
                       int64_t duration_ns)
{
    string_id name_id = string_table_intern(&table->names, name);
    while (table->rows.count <= name_id)
        vector_push(&table->rows, {string_table_get(&table->names, (string_id)table->rows.count),
                                   .slowest_ns = -1});
    struct request_row *row = &table->rows.items[name_id];
    vector_push(&row->durations, duration_ns);
    if (duration_ns > row->slowest_ns) {
        row->slowest_ns = duration_ns;
        row->slowest_id = id;
    }
}

static int shorter_first(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int slower_first(const void *left, const void *right)
{
    const struct request_row *a = left;
    const struct request_row *b = right;
    return COMPARE(b->slowest_ns, a->slowest_ns) ?: strcmp(a->name, b->name);
}

void request_table_sort(struct request_table *table)
{
    vector_sort(&table->rows, slower_first);
    vector_each (row, &table->rows)
        vector_sort(&row->durations, shorter_first);
}

int64_t request_row_percentile(const struct request_row *row, size_t percent)
{
    return vector_at(&row->durations, (row->durations.count * percent + 99) / 100 - 1);
}

void request_table_write(struct request_table *table, struct buffer *out)
{
    static const size_t percentiles[] = {50, 99, 100};
    request_table_sort(table);
    buffer_printf(out, "%10s%10s%10s%10s%12s  name\n", "count", "p50", "p99", "max", "slowest id");
    vector_each (row, &table->rows) {
        size_t count = row->durations.count;
        if (!count)
            continue;
        buffer_printf(out, "%*zu", COLUMN_WIDTH, count);
        for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
            int64_t nearest_rank = request_row_percentile(row, percentiles[i]);
            buffer_add_aligned(out, format_value(nearest_rank, "ns", "auto").text, COLUMN_WIDTH);
        }
        buffer_printf(out, "%12" PRIu64 "  ", row->slowest_id);
        escape_printable(out, text_of(row->name));
        buffer_add_char(out, '\n');
    }
}

void request_table_deinit(struct request_table *table)
{
    vector_each (row, &table->rows)
        vector_free(&row->durations);
    vector_free(&table->rows);
    string_table_deinit(&table->names);
}
