#include "report/call_summary.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "profile/units.h"

static string_id id_of(struct call_summary *summary, struct trace_name *name)
{
    if (!name->tag)
        name->tag = string_table_add(&summary->names, name->text);
    while (summary->totals.count <= name->tag)
        vector_push(&summary->totals,
                    {string_table_text(&summary->names, (string_id)summary->totals.count)});
    return name->tag;
}

static uint64_t key_of(struct call_summary *summary, const struct trace_call *call)
{
    return map_key_pair((uint32_t)call->thread->index, id_of(summary, call->name));
}

void call_summary_open(struct call_summary *summary, const struct trace_call *call)
{
    if (!call->is_inherited)
        map_insert(&summary->running, key_of(summary, call))->number++;
}

void call_summary_close(struct call_summary *summary, const struct trace_call *call)
{
    if (call->is_inherited)
        return;
    uint64_t key = key_of(summary, call);
    struct function_total *total = &summary->totals.items[call->name->tag];
    if (!call->is_off_stack && !--map_insert(&summary->running, key)->number) {
        total->total_ns += (uint64_t)(call->end_ns - call->begin_ns);
        map_remove(&summary->running, key);
    }
    if (call->ending != SPAN_SUSPENDED) {
        total->count++;
        total->self_ns += call->running_ns - call->callees_ns;
    }
}

static int longer_first(const void *left, const void *right)
{
    const struct function_total *a = left;
    const struct function_total *b = right;
    return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->name.start, b->name.start);
}

static void write_row(const struct function_total *total, bool as_json, struct buffer *out)
{
    if (as_json) {
        struct json_writer json = json_begin_line(out);
        json_add_text(&json, "function", total->name);
        json_add_unsigned(&json, "count", total->count);
        json_add_unsigned(&json, "total_ns", total->total_ns);
        json_add_unsigned(&json, "self_ns", total->self_ns);
        json_end_line(&json);
        return;
    }
    buffer_printf(out, "%12" PRIu64 " %10s %10s  ", total->count,
                  format_value((int64_t)total->total_ns, "ns", "auto").text,
                  format_value((int64_t)total->self_ns, "ns", "auto").text);
    escape_printable(out, total->name);
    buffer_add_char(out, '\n');
}

void call_summary_write(struct call_summary *summary, int64_t min_time_ns, bool as_json,
                        struct buffer *out)
{
    vector_sort(&summary->totals, longer_first);
    if (!as_json && summary->totals.count)
        buffer_printf(out, "%12s %10s %10s  function\n", "count", "total", "self");
    vector_each (total, &summary->totals)
        if (total->count && total->total_ns >= (uint64_t)min_time_ns)
            write_row(total, as_json, out);
}

void call_summary_deinit(struct call_summary *summary)
{
    string_table_deinit(&summary->names);
    vector_free(&summary->totals);
    map_deinit(&summary->running);
}
