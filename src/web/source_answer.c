/* The source of the costliest functions that match, with the cost of each line. */
#include "base/escape.h"
#include "report/listing.h"
#include "report/report.h"
#include "web/profiles.h"

enum {
    SHOWN_ROUTINES = 12,
    LONGEST_LINE = 400,
};

static int costlier_first(const void *left, const void *right)
{
    const struct routine *a = left;
    const struct routine *b = right;
    return COMPARE(!a->file, !b->file)
               ?: COMPARE(llabs(b->cost.flat.sum), llabs(a->cost.flat.sum))
               ?: COMPARE(llabs(b->cost.cum.sum), llabs(a->cost.cum.sum))
                      ?: COMPARE(a->first_line, b->first_line);
}

static void write_lines(const struct listing *listing, const struct routine *routine,
                        const source_line_vector *lines, struct json_writer *out)
{
    double whole = (double)GREATER(llabs(routine->cost.cum.sum), 1);
    json_open(out, "lines", '[');
    vector_each (line, lines) {
        json_open(out, NULL, '[');
        json_add_number(out, NULL, line->number);
        json_add_string(out, NULL,
                        view_figure_or_dot(listing->view, weight_value(line->cost.flat)).text);
        json_add_string(out, NULL,
                        view_figure_or_dot(listing->view, weight_value(line->cost.cum)).text);
        json_add_real(out, NULL, (double)line->cost.cum.sum / whole);
        struct text shown = text_head(line->text, LONGEST_LINE);
        AUTO_FREE char *text =
            format_string("%.*s%s", TEXT_ARGS(shown), shown.length < line->text.length ? "…" : "");
        json_add_string(out, NULL, text);
        json_close(out);
    }
    json_close(out);
}

static void write_routine(struct listing *listing, const struct routine *routine,
                          struct json_writer *out)
{
    const struct view *view = listing->view;
    json_open(out, NULL, '{');
    json_add_text(out, "name", profile_text(view->profile, routine->name));
    json_add_text(out, "file", profile_text(view->profile, routine->file));
    json_add_figure(out, "flat", view_figure(view, weight_value(routine->cost.flat)).text);
    json_add_figure(out, "cum", view_figure(view, weight_value(routine->cost.cum)).text);
    json_add_figure(out, "share", view_percent(view, weight_value(routine->cost.cum)).text);
    AUTO_BUFFER struct buffer source = {0};
    AUTO_VECTOR source_line_vector lines = {0};
    struct error *error = routine->file ? listing_read(listing, routine, &source, &lines) : NULL;
    json_add_string(out, "problem", error ? error->message : "");
    const struct profile *profile = view->profile;
    json_add_flag(out, "is_newer",
                  routine->file && !error && profile->time_ns &&
                      listing->finder.modified_ns - profile->time_ns > profile->duration_ns);
    for (size_t i = 0; error && i < routine->line_count; i++)
        vector_push(&lines, {.number = listing->lines.items[routine->first_line + i],
                             .text = TEXT(""),
                             .cost = listing->line_costs[routine->first_line + i]});
    error_free(error);
    write_lines(listing, routine, &lines, out);
    json_close(out);
}

/* Else a library's functions, which come without their text, would fill the page. */
static void put_readable_first(struct listing *listing)
{
    struct routine *routines = listing->routines.items;
    AUTO_FREE bool *is_absent = must_calloc(listing->view->profile->strings.strings.count + 1, 1);
    AUTO_BUFFER struct buffer source = {0};
    for (size_t i = 0, found = 0; i < listing->routines.count && found < SHOWN_ROUTINES; i++) {
        struct routine routine = routines[i];
        if (!routine.file || is_absent[routine.file])
            continue;
        struct error *error =
            source_finder_read(&listing->finder, &listing->view->settings,
                               profile_string(listing->view->profile, routine.file), &source);
        is_absent[routine.file] = error;
        error_free(error);
        if (is_absent[routine.file])
            continue;
        memmove(routines + found + 1, routines + found, (i - found) * sizeof routine);
        routines[found++] = routine;
    }
}

struct error *answer_source(struct profiles *profiles, struct question *question)
{
    const char *pattern = question_text(question, "list", "");
    AUTO_REGEX struct regex *subject = NULL;
    TRY(regex_create(*pattern ? pattern : ".", &subject));
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, REPORT_BY_LINE | REPORT_SHOWS_ALL, &chosen));
    struct view view = chosen->view;
    view.warnings = &question->notices;
    CLEANUP(listing_deinit) struct listing listing;
    listing_init(&listing, &view, subject);
    listing.finder.is_confined = true;
    TRY(regex_check(subject));
    vector_sort(&listing.routines, costlier_first);
    if (!*pattern)
        put_readable_first(&listing);
    bool has_names = false;
    vector_each (function, &view.profile->functions)
        has_names |= function->name != 0;
    json_add_flag(question->out, "has_names", has_names);
    json_add_unsigned(question->out, "count", listing.routines.count);
    json_open(question->out, "routines", '[');
    for (size_t i = 0; i < LESSER(listing.routines.count, SHOWN_ROUTINES); i++)
        write_routine(&listing, &listing.routines.items[i], question->out);
    json_close(question->out);
    return NULL;
}

struct error *answer_assembly(struct profiles *profiles, struct question *question)
{
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, report_kind_named("disasm")->traits, &chosen));
    struct view view = chosen->view;
    view.warnings = &question->notices;
    view.settings.subject = question_text(question, "list", "");
    if (!*view.settings.subject)
        return error_new("list must name a function");
    AUTO_BUFFER struct buffer text = {0};
    struct error *error = write_disasm(&view, &text);
    json_add_text(question->out, "text", error ? TEXT("") : buffer_text(&text));
    error_free(error);
    return NULL;
}
