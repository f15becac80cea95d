#include "report/call_summary.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "profile/units.h"

enum {
    BUCKET_BITS = 10
};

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

static void add_duration(struct call_summary *summary, string_id name, uint64_t ns)
{
    struct function_total *total = &summary->totals.items[name];
    int shift = GREATER(64 - __builtin_clzll(ns | 1) - BUCKET_BITS, 0);
    uint32_t bucket = (uint32_t)shift << BUCKET_BITS | (uint32_t)(ns >> shift);
    struct map_entry *place = map_insert(&summary->bucket_places, map_key_pair(name, bucket));
    if (!place->number) {
        vector_push(&total->durations, {0});
        place->number = total->durations.count;
    }
    struct duration_bucket *alike = &vector_at(&total->durations, place->number - 1);
    alike->longest_ns = GREATER(alike->longest_ns, ns);
    alike->count++;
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
        add_duration(summary, call->name->tag, call->running_ns);
    }
}

static int longer_first(const void *left, const void *right)
{
    const struct function_total *a = left;
    const struct function_total *b = right;
    return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->name.start, b->name.start);
}

static int shorter_first(const void *left, const void *right)
{
    return COMPARE(((const struct duration_bucket *)left)->longest_ns,
                   ((const struct duration_bucket *)right)->longest_ns);
}

static uint64_t nearest_rank(const struct function_total *total, uint64_t percent)
{
    uint64_t passed = 0;
    vector_each (bucket, &total->durations)
        if ((passed += bucket->count) * 100 >= total->count * percent)
            return bucket->longest_ns;
    return 0;
}

static void write_row(struct function_total *total, bool as_json, struct buffer *out)
{
    vector_sort(&total->durations, shorter_first);
    const struct {
        const char *key;
        uint64_t ns;
    } times[] = {{"total_ns", total->total_ns},
                 {"self_ns", total->self_ns},
                 {"p50_ns", nearest_rank(total, 50)},
                 {"p99_ns", nearest_rank(total, 99)},
                 {"max_ns", nearest_rank(total, 100)}};
    if (as_json) {
        struct json_writer json = json_begin_line(out);
        json_add_text(&json, "function", total->name);
        json_add_unsigned(&json, "count", total->count);
        for (size_t i = 0; i < COUNT_OF(times); i++)
            json_add_unsigned(&json, times[i].key, times[i].ns);
        json_end_line(&json);
        return;
    }
    buffer_printf(out, "%12" PRIu64, total->count);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        buffer_printf(out, " %10s", format_value((int64_t)times[i].ns, "ns", "auto").text);
    buffer_add_string(out, "  ");
    escape_printable(out, total->name);
    buffer_add_char(out, '\n');
}

void call_summary_write(struct call_summary *summary, int64_t min_time_ns, bool as_json,
                        struct buffer *out)
{
    vector_sort(&summary->totals, longer_first);
    if (!as_json && summary->totals.count)
        buffer_printf(out, "%12s %10s %10s %10s %10s %10s  function\n", "count", "total", "self",
                      "p50", "p99", "max");
    vector_each (total, &summary->totals)
        if (total->count && total->total_ns >= (uint64_t)min_time_ns)
            write_row(total, as_json, out);
}

void call_summary_deinit(struct call_summary *summary)
{
    string_table_deinit(&summary->names);
    vector_each (total, &summary->totals)
        vector_free(&total->durations);
    map_deinit(&summary->bucket_places);
    vector_free(&summary->totals);
    map_deinit(&summary->running);
}
