#include "diff/writers.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/escape.h"

enum {
    UNCHANGED_SHOWN = 10, /* of functions, and of requests */
    CHANGES_SHOWN = 50,
    COLUMNS = 6,
};

static const char *const verdict_names[] = {
    [VERDICT_SAME] = "same", [VERDICT_MORE] = "more", [VERDICT_LESS] = "less"};
static const char *const headings[COLUMNS] = {"before", "after", "change",
                                              "low",    "high",  "verdict"};

static bool fails(const struct diff_row *row, double fail_share)
{
    return fail_share >= 0 && diff_row_fails(row, fail_share);
}

size_t diff_count_failures(const struct diff *diff, double fail_share)
{
    size_t count = 0;
    vector_each (row, &diff->rows)
        count += fails(row, fail_share);
    return count;
}

static int64_t whole(double value)
{
    return scale_value(1, round(value));
}

static struct figure amount(double value, const char *unit)
{
    return format_value(whole(value), unit, "auto");
}

/* As a share of the figure before, unless there was none. */
static struct figure signed_change(double change, double before, const char *unit)
{
    struct figure figure;
    if (before > 0)
        snprintf(figure.text, sizeof figure.text, "%+.1f%%", fmax(change / before, -1) * 100);
    else
        snprintf(figure.text, sizeof figure.text, "%s%.90s", change > 0 ? "+" : "",
                 amount(change, unit).text);
    return figure;
}

static void fill_cells(const struct diff *diff, const struct diff_row *row, double fail_share,
                       struct figure cells[COLUMNS])
{
    const char *unit = row->percentile ? "ns" : diff->unit;
    struct change change = row->change;
    cells[0] = amount(change.before, unit);
    cells[1] = amount(change.after, unit);
    cells[2] = signed_change(change.after - change.before, change.before, unit);
    cells[3] = signed_change(change.low, change.before, unit);
    cells[4] = signed_change(change.high, change.before, unit);
    snprintf(cells[5].text, sizeof cells[5].text, "%s%s", fails(row, fail_share) ? "FAILS: " : "",
             verdict_names[row->verdict]);
}

/* Every ASCII sign may be escaped, and then no name is markup. A mention stays one, so it is
 * broken. */
static void escape_markdown(struct buffer *out, struct text text)
{
    AUTO_BUFFER struct buffer printable = {0};
    escape_printable(&printable, text);
    vector_each (byte, &printable)
        buffer_printf(out, "%s%c%s", ispunct((unsigned char)*byte) ? "\\" : "", *byte,
                      *byte == '@' || *byte == '#' ? "&#8203;" : "");
}

typedef void text_escaper(struct buffer *out, struct text text);

static void add_title(const struct diff_row *row, text_escaper *escape, struct buffer *out)
{
    if (row->percentile)
        buffer_printf(out, "p%d ", row->percentile);
    escape(out, text_of(*row->name ? row->name : "(unnamed)"));
    if (row->is_cumulative)
        buffer_add_string(out, " (with its callees)");
    if (row->includes) {
        buffer_add_string(out, " (with ");
        escape(out, text_of(row->includes));
        buffer_add_char(out, ')');
    }
}

static void add_verdict(const struct diff *diff, double fail_share, struct buffer *out)
{
    size_t counts[COUNT_OF(verdict_names)] = {0};
    vector_each (row, &diff->rows)
        counts[row->verdict]++;
    size_t failures = diff_count_failures(diff, fail_share);
    if (counts[VERDICT_SAME] == diff->rows.count)
        buffer_add_string(out, "No change is more than noise.");
    else
        buffer_printf(out, "%zu more, %zu less, %zu the same.", counts[VERDICT_MORE],
                      counts[VERDICT_LESS], counts[VERDICT_SAME]);
    if (failures)
        buffer_printf(out, " FAILED: %zu surely worse by over %g%%.", failures, fail_share * 100);
    else if (fail_share >= 0)
        buffer_printf(out, " Passed: nothing that matters is surely worse by over %g%%.",
                      fail_share * 100);
}

static void add_totals(const struct diff *diff, text_escaper *escape, struct buffer *out)
{
    AUTO_FREE char *totals = format_string(
        "%s: %s before (%zu run%s), %s after (%zu run%s)", diff->type,
        amount(diff->totals[BEFORE], diff->unit).text, diff->run_counts[BEFORE],
        diff->run_counts[BEFORE] == 1 ? "" : "s", amount(diff->totals[AFTER], diff->unit).text,
        diff->run_counts[AFTER], diff->run_counts[AFTER] == 1 ? "" : "s");
    escape(out, text_of(totals));
    buffer_add_string(out, "\n");
    if (fabs(diff->machine - 1) >= 0.0005)
        buffer_printf(out,
                      "Most functions took %.3fx as long. That is put down to the machine, and "
                      "taken out of their figures after (--absolute keeps it).\n",
                      diff->machine);
}

static void add_table_heading(bool is_markdown, const char *subject, struct buffer *out)
{
    buffer_add_char(out, '\n');
    for (int i = 0; i < COLUMNS; i++)
        buffer_printf(out, is_markdown ? "| %s " : i == COLUMNS - 1 ? "%13s" : "%10s", headings[i]);
    buffer_printf(out, is_markdown ? "| %s |\n|--:|--:|--:|--:|--:|---|---|\n" : "  %s\n", subject);
}

static void add_table(const struct diff *diff, struct diff_style style, bool is_markdown,
                      bool of_requests, struct buffer *out)
{
    size_t counts[2] = {0}, left_out[2] = {0}; /* of the unchanged, and the changed */
    vector_each (row, &diff->rows) {
        if ((row->percentile > 0) != of_requests)
            continue;
        if (!counts[0] && !counts[1])
            add_table_heading(is_markdown, of_requests ? "request" : "function", out);
        bool has_changed = row->verdict != VERDICT_SAME;
        if (++counts[has_changed] > (has_changed ? CHANGES_SHOWN : UNCHANGED_SHOWN) &&
            !style.shows_all && !fails(row, style.fail_share)) {
            left_out[has_changed]++;
            continue;
        }
        struct figure cells[COLUMNS];
        fill_cells(diff, row, style.fail_share, cells);
        for (int i = 0; i < COLUMNS; i++) {
            AUTO_BUFFER struct buffer cell = {0}; /* a unit is the profile's own text */
            (is_markdown && i < 2 ? escape_markdown : escape_printable)(&cell,
                                                                        text_of(cells[i].text));
            buffer_printf(out,
                          is_markdown        ? "| %s "
                          : i == COLUMNS - 1 ? "%13s"
                                             : " %9s",
                          buffer_string(&cell));
        }
        buffer_add_string(out, is_markdown ? "| " : "  ");
        add_title(row, is_markdown ? escape_markdown : escape_printable, out);
        buffer_add_string(out, is_markdown ? " |\n" : "\n");
    }
    if (left_out[0] || left_out[1])
        buffer_printf(out,
                      "%s%zu smaller ones are left out, %zu of them changed (--all shows them).\n",
                      is_markdown ? "\n" : "", left_out[0] + left_out[1], left_out[1]);
}

void diff_write_text(const struct diff *diff, struct diff_style style, struct buffer *out)
{
    add_totals(diff, escape_printable, out);
    add_table(diff, style, false, false, out);
    add_table(diff, style, false, true, out);
    buffer_add_char(out, '\n');
    add_verdict(diff, style.fail_share, out);
    buffer_add_char(out, '\n');
}

void diff_write_markdown(const struct diff *diff, struct diff_style style, struct buffer *out)
{
    buffer_add_string(out, "**");
    add_verdict(diff, style.fail_share, out);
    buffer_add_string(out, "**\n\n");
    add_totals(diff, escape_markdown, out);
    add_table(diff, style, true, false, out);
    add_table(diff, style, true, true, out);
}

void diff_write_json(const struct diff *diff, struct diff_style style, struct buffer *out)
{
    vector_each (row, &diff->rows) {
        struct json_writer json = json_begin_line(out);
        if (row->percentile) {
            buffer_add_string(json_begin_value(&json, "function"), "null");
            json_add_string(&json, "request", row->name);
            json_add_number(&json, "percentile", row->percentile);
        } else {
            json_add_string(&json, "function", row->name);
            json_add_string(&json, "type", diff->type);
        }
        json_add_string(&json, "unit", row->percentile ? "nanoseconds" : diff->unit);
        json_add_number(&json, "before", whole(row->change.before));
        json_add_number(&json, "after", whole(row->change.after));
        json_add_number(&json, "low", whole(ceil(row->change.low)));
        json_add_number(&json, "high", whole(floor(row->change.high)));
        json_add_string(&json, "verdict", verdict_names[row->verdict]);
        json_add_flag(&json, "fails", fails(row, style.fail_share));
        json_add_real(&json, "machine", diff->machine);
        if (row->is_cumulative)
            json_add_flag(&json, "cumulative", true);
        if (row->includes)
            json_add_string(&json, "includes", row->includes);
        json_end_line(&json);
    }
}
