#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "profile/idle_waits.h"
#include "profile/units.h"
#include "report/wait_table.h"

enum {
    DEFAULT_ROWS = 20
};

struct wait_listing {
    bool keeps_idle;
    int64_t most_rows; /* 0: the default */

    struct activity activity;
    struct wait_rows rows;
    int64_t cpu_ns;
    int64_t by_kind[WAIT_KINDS]; /* less the idle */
    int64_t idle_ns;
    struct map idle_threads;
    struct output output;
};

static void listing_deinit(struct wait_listing *listing)
{
    activity_deinit(&listing->activity);
    wait_rows_deinit(&listing->rows);
    map_deinit(&listing->idle_threads);
    output_deinit(&listing->output);
}

static struct error *set_count(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, 1, INT32_MAX, field);
}

static void sum_up(struct wait_listing *listing)
{
    const struct activity *activity = &listing->activity;
    int64_t notable_ns = 0;
    vector_each (moment, &activity->moments.all) {
        const struct doing *doing = activity_doing(activity, moment);
        if (!moment->is_wait) {
            listing->cpu_ns += moment->weight_ns;
        } else if (moment->weight_ns) {
            wait_rows_add(&listing->rows, activity, moment,
                          (struct interval){moment->begin_ns, moment->end_ns}, moment->weight_ns);
            notable_ns += doing->is_idle ? 0 : notable_part(doing->kind, moment->weight_ns);
        }
    }
    wait_rows_sort(&listing->rows);
    listing->keeps_idle |= !idle_would_bury(notable_ns, activity->profile.duration_ns);
    vector_each (row, &listing->rows.all) {
        bool is_left_out = row->is_idle && !listing->keeps_idle;
        *(is_left_out ? &listing->idle_ns : &listing->by_kind[row->kind]) += row->ns;
        map_each (thread, &row->threads)
            if (is_left_out)
                map_insert(&listing->idle_threads, thread->key);
    }
}

static struct figure format_time(int64_t nanoseconds)
{
    return format_value(nanoseconds, "ns", "auto");
}

static void write_text(struct wait_listing *listing)
{
    struct buffer *out = &listing->output.pending;
    int64_t total_ns = 0;
    for (size_t kind = 0; kind < WAIT_KINDS; kind++)
        total_ns += listing->by_kind[kind];
    bool has_goroutines = false;
    vector_each (row, &listing->rows.all)
        has_goroutines |= map_find(&row->threads, 0) != NULL;
    buffer_printf(
        out, "In %s, %s waited for %s", format_time(listing->activity.profile.duration_ns).text,
        has_goroutines ? "goroutines and threads" : "threads", format_time(total_ns).text);
    if (listing->cpu_ns)
        buffer_printf(out, " and ran for %s", format_time(listing->cpu_ns).text);
    buffer_add_string(out, ".\n");
    if (listing->idle_ns) {
        buffer_printf(out, "Left out: %s of ", format_time(listing->idle_ns).text);
        idle_sum_describe((struct idle_sum){.threads = listing->idle_threads.count,
                                            .has_goroutines = map_find(&listing->idle_threads, 0)},
                          out);
        buffer_add_string(out, ", waiting for work (--idle keeps it)\n");
    }
    buffer_add_char(out, '\n');
    int64_t shown = 0, hidden = 0, hidden_ns = 0;
    vector_each (row, &listing->rows.all) {
        if (row->is_idle && !listing->keeps_idle)
            continue;
        if (shown++ < (listing->most_rows ?: DEFAULT_ROWS) || row->is_deadlocked) {
            wait_row_add_text(out, &listing->activity, row, total_ns);
        } else {
            hidden++;
            hidden_ns += row->ns;
        }
    }
    if (hidden)
        buffer_printf(out, "%10s %s  %lld more (see --rows)\n", format_time(hidden_ns).text,
                      format_percent(hidden_ns, total_ns).text, (long long)hidden);
}

/* Idle waits are marked, and none is left out. */
static void write_json(struct wait_listing *listing)
{
    size_t count = LESSER(listing->rows.all.count, (size_t)listing->most_rows ?: SIZE_MAX);
    for (size_t i = 0; i < count && output_flow(&listing->output); i++) {
        const struct wait_row *row = &listing->rows.all.items[i];
        struct json_writer json = json_begin_line(&listing->output.pending);
        wait_row_add_json(&json, &listing->activity, row, true);
        json_add_unsigned(&json, "threads", wait_row_thread_count(row));
        json_add_flag(&json, "idle", row->is_idle);
        json_end_line(&json);
    }
}

static struct error *list(struct wait_listing *listing, const struct trace_command *command)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    TRY(output_init(&listing->output, NULL));
    struct error *error = activity_init(&listing->activity, command->input.bytes, &warnings);
    vector_each (line, &warnings.lines)
        say("warning: %s: %s", command->path, *line);
    TRY(error_wrap(error, "%s", command->path));
    if (!listing->activity.has_waits)
        return error_new("%s has no waits: `dwell record` takes them, unless --waits=off",
                         command->path);
    sum_up(listing);
    (command->json ? write_json : write_text)(listing);
    return output_finish(&listing->output);
}

int command_waits(char **arguments)
{
    static const struct option options[] = {
        {.name = "idle",
         .set = set_flag,
         .offset = offsetof(struct wait_listing, keeps_idle),
         .help = "keep the waits of threads that have nothing to do"},
        {.name = "rows",
         .value_name = "N",
         .set = set_count,
         .offset = offsetof(struct wait_listing, most_rows),
         .help = "show the N longest (default: 20; with --json, all)"},
        {0},
    };
    CLEANUP(listing_deinit) struct wait_listing listing = {0};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "waits",
        .description =
            "Usage: dwell waits [OPTIONS] FILE...\n\n"
            "Lists what threads waited for, by kind, object and function. For a lock, it shows\n"
            "who held it and what the holder was doing meanwhile. For whole stacks and filters,\n"
            "see `dwell top -wait`.\n",
        .examples = "  dwell waits recording.dwell\n"
                    "  dwell waits --json recording.dwell | jq 'select(.kind == \"lock\")'\n",
        .options = options,
        .settings = &listing,
        .prints_json = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        !trace_command_open(&command, &status))
        return status;
    return fail_with(EXIT_FAILED, list(&listing, &command));
}
