#include "export/pull/exposition.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/escape.h"

#define RATE_SUFFIX "_per_sec"
/* A process whose metrics are this late, after two of its periods, has ended. */
#define LATENESS_NS (2 * SECOND)

enum {
    MAX_NAMES = 1024 /* of one process, over all the programs that it runs */
};

struct exposed_value {
    double last;
    double integral; /* over the seconds of all periods */
    bool is_current;
    bool was_negative;
};

struct exposed_process {
    char *name;
    int64_t expires_ns;
    int64_t longest_period_ns;
    struct string_table names;
    VECTOR(struct exposed_value) values; /* name N has item N - 1 */
};

/* One line of the text. Prometheus wants those of a family together. */
struct exposed_line {
    char *family;
    bool is_counter;
    char *rest;
};

typedef VECTOR(struct exposed_line) line_list;

static void add_identifier(struct buffer *out, struct text name)
{
    for (size_t i = 0; i < name.length; i++)
        buffer_add_char(out, isalnum((unsigned char)name.start[i]) ? name.start[i] : (char)'_');
}

static void add_label(struct buffer *out, const char *key, const char *value)
{
    AUTO_BUFFER struct buffer valid = {0};
    escape_printable(&valid, text_of(value));
    buffer_printf(out, ",%s=\"", key);
    vector_each (byte, &valid) {
        if (*byte == '\\' || *byte == '"')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *byte);
    }
    buffer_add_char(out, '"');
}

struct error *exposition_init(struct exposition *exposition, const struct fleet_options *options,
                              const char *default_service)
{
    static const char *const own_keys[] = {"pid", "process", "name", "service", "version"};
    *exposition = (struct exposition){0};
    CLEANUP(string_table_deinit) struct string_table keys = {0};
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        string_table_intern(&keys, own_keys[i]);
    add_label(&exposition->common_labels, "service", options->service ?: default_service);
    if (options->version)
        add_label(&exposition->common_labels, "version", options->version);
    vector_each (tag, &options->tags) {
        const char *equals = strchr(*tag, '=');
        AUTO_BUFFER struct buffer key = {0};
        add_identifier(&key, text_between(*tag, equals));
        size_t known = string_table_size(&keys);
        if (string_table_add(&keys, buffer_text(&key)) < known || isdigit((unsigned char)**tag) ||
            text_starts_with(buffer_text(&key), "__"))
            return error_new("--tag %s: the Prometheus label \"%s\" is taken, or not allowed", *tag,
                             buffer_string(&key));
        add_label(&exposition->common_labels, buffer_string(&key), equals + 1);
    }
    return NULL;
}

static void process_destroy(struct exposed_process *process)
{
    free(process->name);
    string_table_deinit(&process->names);
    vector_free(&process->values);
    free(process);
}

static void add_period(struct exposed_process *process, const struct chunk *chunk,
                       const struct chunk_metrics *metrics)
{
    free(process->name);
    process->name = copy_string(string_table_get(&chunk->strings, metrics->process_name));
    process->longest_period_ns = GREATER(process->longest_period_ns, metrics->period_ns);
    process->expires_ns = metrics->time_ns + 2 * process->longest_period_ns + LATENESS_NS;
    vector_each (value, &process->values)
        value->is_current = false;
    if (process->values.count > MAX_NAMES) {
        string_table_deinit(&process->names);
        process->values.count = 0;
    }
    for (uint32_t i = 0; i < metrics->point_count; i++) {
        const struct chunk_point *point = &chunk->points.items[metrics->first_point + i];
        string_id id =
            string_table_add(&process->names, string_table_text(&chunk->strings, point->name));
        if (!id)
            continue;
        if (id > process->values.count)
            vector_push(&process->values, {0});
        struct exposed_value *value = &vector_at(&process->values, id - 1);
        *value = (struct exposed_value){.last = point->value,
                                        .integral = value->integral +
                                                    point->value * (double)metrics->period_ns / 1e9,
                                        .is_current = true,
                                        .was_negative = value->was_negative || point->value < 0};
    }
}

void exposition_add_chunk(struct exposition *exposition, const struct chunk *chunk)
{
    vector_each (metrics, &chunk->metrics) {
        struct map_entry *entry = map_insert(&exposition->processes, metrics->pid);
        if (!entry->pointer)
            entry->pointer = must_calloc(1, sizeof(struct exposed_process));
        add_period(entry->pointer, chunk, metrics);
    }
    AUTO_VECTOR u64_vector ended = {0};
    map_each (entry, &exposition->processes)
        if (((struct exposed_process *)entry->pointer)->expires_ns < chunk->info.end_ns)
            vector_push(&ended, entry->key);
    vector_each (pid, &ended) {
        process_destroy(map_pointer(&exposition->processes, *pid));
        map_remove(&exposition->processes, *pid);
    }
}

/* The name of the counter that a rate or a share adds up to, or NULL. */
static char *counter_name(struct text name)
{
    static const char *const shares[] = {"cpu_user_time", "cpu_system_time", "gc_pause_time",
                                         "go_gc_pause_time"};
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        if (text_is(name, shares[i]))
            return format_string("%.*sseconds_total", (int)(name.length - strlen("time")),
                                 name.start);
    if (!text_ends_with(name, RATE_SUFFIX) || text_ends_with(name, "growth_bytes" RATE_SUFFIX))
        return NULL;
    return format_string("%.*s_total", (int)(name.length - strlen(RATE_SUFFIX)), name.start);
}

static void add_lines(line_list *lines, struct text name, const struct exposed_value *value,
                      const char *labels)
{
    AUTO_BUFFER struct buffer family = {0};
    AUTO_BUFFER struct buffer all_labels = {0};
    add_identifier(&family, name);
    /* Or a program's gauge could take a counter's family. */
    if (text_ends_with(buffer_text(&family), "_total"))
        buffer_add_string(&family, "_value");
    buffer_add_string(&all_labels, labels);
    if (!text_equal(buffer_text(&family), name))
        add_label(&all_labels, "name", name.start);
    labels = buffer_string(&all_labels);
    char *counter = value->was_negative ? NULL : counter_name(buffer_text(&family));
    if (counter)
        vector_push(lines, {.family = counter,
                            .is_counter = true,
                            .rest = format_string("{%s} %.15g", labels, value->integral)});
    if (value->is_current)
        vector_push(lines, {.family = buffer_release(&family),
                            .is_counter = false,
                            .rest = format_string("{%s} %.17g", labels, value->last)});
}

static int compare_lines(const void *left, const void *right)
{
    const struct exposed_line *a = left;
    const struct exposed_line *b = right;
    return strcmp(a->family, b->family) ?: strcmp(a->rest, b->rest);
}

void exposition_write(const struct exposition *exposition, struct buffer *out)
{
    AUTO_VECTOR line_list lines = {0};
    map_each (entry, &exposition->processes) {
        const struct exposed_process *process = entry->pointer;
        AUTO_BUFFER struct buffer labels = {0};
        buffer_printf(&labels, "pid=\"%u\"", (unsigned)entry->key);
        add_label(&labels, "process", process->name);
        buffer_add_text(&labels, buffer_text(&exposition->common_labels));
        for (string_id id = 1; id <= process->values.count; id++)
            add_lines(&lines, string_table_text(&process->names, id),
                      &process->values.items[id - 1], buffer_string(&labels));
    }
    vector_sort(&lines, compare_lines);
    vector_each (line, &lines) {
        if (line == lines.items || strcmp(line->family, line[-1].family) != 0)
            buffer_printf(out, "# HELP dwell_%s %s\n# TYPE dwell_%s %s\n", line->family,
                          line->is_counter ? "The sum over all periods." : "In the last period.",
                          line->family, line->is_counter ? "counter" : "gauge");
        buffer_printf(out, "dwell_%s%s\n", line->family, line->rest);
    }
    vector_each (line, &lines) {
        free(line->family);
        free(line->rest);
    }
}

void exposition_deinit(struct exposition *exposition)
{
    map_each (entry, &exposition->processes)
        process_destroy(entry->pointer);
    map_deinit(&exposition->processes);
    buffer_deinit(&exposition->common_labels);
}
