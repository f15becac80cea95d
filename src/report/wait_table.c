#include "report/wait_table.h"

#include "base/escape.h"
#include "profile/units.h"

enum {
    TIME_WIDTH = 10,
    NAME_COLUMN = TIME_WIDTH + 9,
    SHOWN_HOLDERS = 3,
    SHOWN_DEEDS = 3,
    /* A deed of less than one part in this many of its holder's time is not shown. */
    LEAST_DEED_SHARE = 50,
    SHOWN_REQUEST_WAITS = 8,
};

static const char *text_at(const struct activity *activity, string_id id)
{
    return profile_string(&activity->profile, id);
}

static void add_line(struct buffer *out, int64_t ns, int64_t total_ns, const struct buffer *text)
{
    buffer_add_aligned(out, format_value(ns, "ns", "auto").text, TIME_WIDTH);
    buffer_printf(out, " %s  ", format_percent(ns, total_ns).text);
    escape_printable(out, buffer_text(text));
    buffer_add_char(out, '\n');
}

static void wait_row_describe(struct buffer *out, const struct activity *activity,
                              const struct wait_row *row)
{
    buffer_printf(out, "%s%s%s", wait_kind_names[row->kind], row->on ? " " : "",
                  text_at(activity, row->on));
    if (row->function)
        buffer_printf(out, ", in %s", text_at(activity, row->function));
}

static void deed_describe(struct buffer *out, const struct activity *activity, uint32_t sample)
{
    const struct doing *doing = &activity->doings.items[sample];
    activity_add_title(activity, doing, out);
    if (!doing->has_stack)
        return;
    buffer_add_string(out, ", in ");
    activity_add_path(activity, sample, out);
}

static void find_deeds(const struct activity *activity, const struct holder_row *holder,
                       deed_vector *deeds)
{
    activity_sum_deeds(activity, holder->tid, &holder->intervals, deeds);
    int64_t covered_ns = 0;
    vector_each (interval, &holder->intervals)
        covered_ns += interval->end_ns - interval->begin_ns;
    /* Short waits stand for more time than they took, and so does what was done meanwhile. */
    long double all_ns = 0;
    vector_each (deed, deeds)
        all_ns += deed->ns;
    vector_each (deed, deeds)
        deed->ns = (int64_t)(deed->ns / GREATER(all_ns, covered_ns) * holder->ns);
    deeds->count = LESSER(deeds->count, SHOWN_DEEDS);
    while (deeds->count && vector_last(deeds).ns < holder->ns / LEAST_DEED_SHARE)
        deeds->count--;
}

static void add_holder_text(struct buffer *out, const struct activity *activity,
                            const struct holder_row *holder, int64_t total_ns)
{
    AUTO_VECTOR deed_vector deeds = {0};
    AUTO_BUFFER struct buffer text = {0};
    find_deeds(activity, holder, &deeds);
    buffer_printf(&text, "  held by %s (%u)%s", text_at(activity, holder->name), holder->tid,
                  deeds.count ? ", which meanwhile was" : "");
    add_line(out, holder->ns, total_ns, &text);
    vector_each (deed, &deeds) {
        text.count = 0;
        buffer_printf(&text, "    %s",
                      activity->doings.items[deed->sample].is_wait ? "waiting: " : "");
        deed_describe(&text, activity, deed->sample);
        add_line(out, deed->ns, total_ns, &text);
    }
}

void wait_row_add_text(struct buffer *out, const struct activity *activity,
                       const struct wait_row *row, int64_t total_ns)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_string(&text, row->is_deadlocked ? "DEADLOCK: " : "");
    wait_row_describe(&text, activity, row);
    if (wait_row_thread_count(row) > 1)
        buffer_printf(&text, " (%zu threads)", wait_row_thread_count(row));
    buffer_add_string(&text, row->is_idle ? " (idle)" : "");
    add_line(out, row->ns, total_ns, &text);
    for (size_t i = 0; i < LESSER(row->holders.count, SHOWN_HOLDERS); i++)
        add_holder_text(out, activity, &row->holders.items[i], total_ns);
    if (row->holders.count > SHOWN_HOLDERS)
        buffer_printf(out, "%*s  and by %zu more thread(s)\n", NAME_COLUMN, "",
                      row->holders.count - SHOWN_HOLDERS);
}

static void add_frames_json(struct json_writer *json, const struct activity *activity,
                            uint32_t sample)
{
    AUTO_VECTOR u32_vector names = {0};
    if (sample != UINT32_MAX)
        activity_list_frames(activity, sample, &names);
    json_open(json, "frames", '[');
    vector_each (name, &names)
        json_add_string(json, NULL, text_at(activity, *name));
    json_close(json);
}

static void add_deeds_json(struct json_writer *json, const struct activity *activity,
                           const struct holder_row *holder)
{
    AUTO_VECTOR deed_vector deeds = {0};
    find_deeds(activity, holder, &deeds);
    json_open(json, "meanwhile", '[');
    vector_each (deed, &deeds) {
        const struct doing *doing = &activity->doings.items[deed->sample];
        json_open(json, NULL, '{');
        json_add_string(json, "state", doing_state(doing));
        json_add_string(json, "on", text_at(activity, doing->on));
        json_add_string(json, "function", text_at(activity, doing->function));
        AUTO_BUFFER struct buffer path = {0};
        activity_add_path(activity, deed->sample, &path);
        json_add_text(json, "path", buffer_text(&path));
        json_add_number(json, "ns", deed->ns);
        add_frames_json(json, activity, deed->sample);
        json_close(json);
    }
    json_close(json);
}

void wait_row_add_json(struct json_writer *json, const struct activity *activity,
                       const struct wait_row *row, bool with_deeds)
{
    json_add_string(json, "kind", wait_kind_names[row->kind]);
    json_add_string(json, "on", text_at(activity, row->on));
    json_add_number(json, "ns", row->ns);
    json_add_string(json, "function", text_at(activity, row->function));
    if (with_deeds)
        add_frames_json(json, activity, row->sample);
    if (row->is_deadlocked)
        json_add_flag(json, "deadlock", true);
    if (!row->holders.count)
        return;
    json_open(json, "holders", '[');
    vector_each (holder, &row->holders) {
        json_open(json, NULL, '{');
        json_add_string(json, "holder", text_at(activity, holder->name));
        json_add_number(json, "tid", holder->tid);
        json_add_number(json, "ns", holder->ns);
        if (with_deeds && holder < row->holders.items + SHOWN_HOLDERS)
            add_deeds_json(json, activity, holder);
        json_close(json);
    }
    json_close(json);
}

void request_split_add_text(struct buffer *out, const struct activity *activity,
                            const struct request_split *split, int64_t duration_ns)
{
    if (!split->is_known)
        return;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(out, "\n  Running and waiting%s:\n",
                  split->is_sampled ? " (from samples, so " FRAME_UNSAMPLED " may be either)" : "");
    buffer_add_string(&text, "CPU");
    add_line(out, split->cpu_ns, duration_ns, &text);
    int64_t rest_ns = 0;
    vector_each (row, &split->waits.all) {
        if (row < split->waits.all.items + SHOWN_REQUEST_WAITS)
            wait_row_add_text(out, activity, row, duration_ns);
        else
            rest_ns += row->ns;
    }
    if (!rest_ns)
        return;
    text.count = 0;
    buffer_printf(&text, "%zu more wait(s), which --json lists",
                  split->waits.all.count - SHOWN_REQUEST_WAITS);
    add_line(out, rest_ns, duration_ns, &text);
}

void request_split_add_json(struct json_writer *json, const struct activity *activity,
                            const struct request_split *split, bool with_deeds)
{
    if (!split->is_known)
        return;
    json_add_number(json, "cpu_ns", split->cpu_ns);
    json_open(json, "waits", '[');
    vector_each (row, &split->waits.all) {
        json_open(json, NULL, '{');
        wait_row_add_json(json, activity, row, with_deeds);
        json_close(json);
    }
    json_close(json);
}
