#include <math.h>

#include "cli/commands.h"
#include "cli/diff_sides.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/report_options.h"
#include "diff/writers.h"
#include "recording/destination.h"

struct diff_request {
    struct report_settings settings;
    struct diff_style style;
    struct diff diff;
    struct diff_sides sides;
    bool json;
    bool markdown;
    const char *output;
};

static struct error *set_percentage(const struct option *option, void *field, const char *value)
{
    (void)option;
    char *end;
    double percent = strtod(value, &end);
    /* Without the sign, 0.1 could mean a tenth. */
    if (end == value || strcmp(end, "%") != 0 || !isfinite(percent) || percent < 0)
        return error_new("\"%s\" is not a percentage, such as 10%%", value);
    *(double *)field = percent / 100;
    return NULL;
}

#define FIELD(name) offsetof(struct diff_request, name)
#define TYPE(type) \
    { \
        .name = (type), .set = set_sample_type, .offset = FIELD(settings), .data = (type) \
    }
#define FILTER(option, field, text) \
    { \
        .name = (option), .value_name = "REGEX", .set = set_text, \
        .offset = FIELD(settings.filters.field), .help = (text) \
    }

static const struct option options[] = {
    {.name = "fail-above",
     .value_name = "N%",
     .set = set_percentage,
     .offset = FIELD(style.fail_share),
     .help = "exit with 4 if something that matters is surely worse by that much"},
    {.name = "absolute",
     .set = set_flag,
     .offset = FIELD(diff.is_absolute),
     .help = "allow nothing for a machine that is slower as a whole"},
    {.name = "all", .set = set_flag, .offset = FIELD(style.shows_all), .help = "show every row"},
    {.name = "json",
     .set = set_flag,
     .offset = FIELD(json),
     .help = "print one JSON object a line"},
    {.name = "markdown",
     .set = set_flag,
     .offset = FIELD(markdown),
     .help = "print Markdown, for a pull request"},
    {.name = "o",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(output),
     .help = "write to FILE, and not to standard output"},
    {.name = "output", .value_name = "FILE", .set = set_text, .offset = FIELD(output)},
    {.name = "sample_index",
     .value_name = "TYPE",
     .set = set_text,
     .offset = FIELD(settings.sample_index),
     .help = "the type to compare; or --wait, --alloc_space and so on"},
    TYPE("wait"),
    TYPE("wall"),
    TYPE("alloc_space"),
    TYPE("alloc_objects"),
    TYPE("inuse_space"),
    TYPE("inuse_objects"),
    TYPE("mapped_space"),
    TYPE("goroutine"),
    FILTER("focus", focus, "keep the stacks that have a matching frame"),
    FILTER("ignore", ignore, "drop those stacks"),
    FILTER("hide", hide, "count matching frames as their callers"),
    FILTER("tagfocus", tag_focus, "keep the samples that have a matching tag"),
    FILTER("tagignore", tag_ignore, "drop those samples"),
    {0},
};

static const struct help help = {
    .description =
        "Usage: dwell diff [OPTIONS] BEFORE AFTER\n"
        "       dwell diff [OPTIONS] BEFORE... vs AFTER...\n\n"
        "Says which functions and requests changed, and whether that is more than noise.\n"
        "Each side is recordings or profiles, or a folder of them. Each is one run.\n",
    .examples = "  dwell diff before.dwell after.dwell\n"
                "  dwell diff --fail-above 10% --markdown main-*.dwell vs branch-*.dwell\n"
                "  dwell diff --alloc_space before after\n"};

static struct error *compare(struct diff_request *request)
{
    struct diff *diff = &request->diff;
    TRY(diff_sides_read(&request->sides, request->settings, diff));
    struct warnings warnings = {0};
    diff_finish(diff, &warnings);
    say_warnings(&warnings);
    /* A build must not pass because its recording is of nothing. */
    bool is_of_time = units_convertible(diff->unit, "ns") && !diff->is_of_waits;
    bool has_requests = diff->rows.count && vector_last(&diff->rows).percentile;
    if (is_of_time && !has_requests && (diff->totals[BEFORE] == 0 || diff->totals[AFTER] == 0))
        return error_new("there are no samples of %s %s, so nothing can be compared", diff->type,
                         diff->totals[BEFORE] == 0 ? "before" : "after");
    AUTO_BUFFER struct buffer text = {0};
    (request->json       ? diff_write_json
     : request->markdown ? diff_write_markdown
                         : diff_write_text)(diff, request->style, &text);
    return write_output(request->output, buffer_text(&text));
}

static struct error *complete_request(struct diff_request *request, const struct command_line *line)
{
    if (request->json && request->markdown)
        return error_new("choose one of --json and --markdown");
    TRY(diff_sides_init(&request->sides, line->operands.items, line->operands.count));
    return check_report_path(request->output);
}

static void request_deinit(struct diff_request *request)
{
    diff_deinit(&request->diff);
    diff_sides_deinit(&request->sides);
}

int command_diff(char **arguments)
{
    CLEANUP(request_deinit)
    struct diff_request request = {.settings = DEFAULT_REPORT_SETTINGS, .style.fail_share = -1};
    const struct option_table tables[] = {
        {.heading = "Options", .options = options, .target = &request}, {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && line.wants_help)
        return print_help(&help, tables);
    if ((error = error ?: complete_request(&request, &line)))
        return fail_usage(EXIT_USAGE, "diff", error);
    return fail_with(EXIT_FAILED, compare(&request))
               ?: diff_count_failures(&request.diff, request.style.fail_share) ? EXIT_WORSE
                                                                               : EXIT_OK;
}
