/* -list: the source of the matching functions, with the cost of each line. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/regex.h"
#include "base/scan.h"
#include "report/graph.h"
#include "report/groups.h"
#include "report/source_files.h"
#include "report/writers.h"

enum {
    CONTEXT_LINES = 5
};

/* A routine is what one function has in one file. */
struct routine {
    string_id name;
    string_id file;
    int64_t first_shown;
    int64_t last_shown;
    size_t first_line; /* in `lines` */
    size_t line_count;
};

struct listing {
    struct view *view;
    VECTOR(struct routine) routines;
    i64_vector lines; /* the numbers of those that have a cost, ascending in each routine */
    struct group_cost *routine_costs;
    struct group_cost *line_costs;
    struct source_finder finder;
};

static int compare_places(const void *left, const void *right, void *context)
{
    const struct places *places = context;
    const struct place *a = &places->all.items[*(const uint32_t *)left];
    const struct place *b = &places->all.items[*(const uint32_t *)right];
    int order =
        strcmp(profile_string(places->profile, a->name), profile_string(places->profile, b->name));
    if (!order)
        order = strcmp(profile_string(places->profile, a->file),
                       profile_string(places->profile, b->file));
    return order ? order : COMPARE(a->line, b->line);
}

static void add_place(struct listing *listing, const struct place *place)
{
    struct routine *routine = listing->routines.count ? &vector_last(&listing->routines) : NULL;
    if (!routine || routine->name != place->name || routine->file != place->file) {
        routine = vector_extend(&listing->routines, 1);
        *routine =
            (struct routine){place->name, place->file, INT64_MAX, 0, listing->lines.count, 0};
    }
    int64_t line = LESSER(GREATER(place->line, 0), INT32_MAX);
    int64_t start = place->start_line > 0 ? place->start_line : line - CONTEXT_LINES;
    /* Line 0 stands for code that has no line. */
    routine->first_shown = LESSER(routine->first_shown, line && line < start ? line : start);
    routine->last_shown = line + CONTEXT_LINES;
    if (!routine->line_count || vector_last(&listing->lines) != line) {
        vector_push(&listing->lines, line);
        routine->line_count++;
    }
}

static void gather(struct listing *listing, struct regex *subject)
{
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, listing->view, GRAPH_BY_BINARY);
    struct places *places = &graph.places;
    AUTO_VECTOR u32_vector matching = {0};
    vector_each (node, &graph.shown)
        if (regex_matches_id(subject, &places->profile->strings, places->all.items[*node].name))
            vector_push(&matching, *node);
    vector_sort_with(&matching, compare_places, places);

    AUTO_FREE uint32_t *routines = groups_create(places);
    AUTO_FREE uint32_t *lines = groups_create(places);
    vector_each (place, &matching) {
        add_place(listing, &places->all.items[*place]);
        routines[*place] = (uint32_t)listing->routines.count - 1;
        lines[*place] = (uint32_t)listing->lines.count - 1;
    }
    listing->routine_costs = sum_groups(listing->view, places, routines, listing->routines.count);
    listing->line_costs = sum_groups(listing->view, places, lines, listing->lines.count);
}

static void write_source_line(struct text line, struct buffer *out)
{
    line.length -= text_ends_with(line, "\r");
    for (struct text before; text_split(line, "\t", &before, &line); buffer_add_char(out, '\t'))
        escape_printable(out, before);
    escape_printable(out, line);
    buffer_add_char(out, '\n');
}

static void write_source(struct listing *listing, const struct routine *routine, struct text source,
                         struct buffer *out)
{
    size_t next = routine->first_line;
    size_t end = next + routine->line_count;
    struct text rest = lines_of(source).rest;
    int64_t number = 1;
    for (struct text line; rest.length && number <= routine->last_shown; number++) {
        if (!text_split(rest, "\n", &line, &rest))
            line = rest, rest.length = 0;
        if (number < routine->first_shown)
            continue;
        while (next < end && listing->lines.items[next] < number)
            next++;
        bool has_cost = next < end && listing->lines.items[next] == number;
        write_cost_columns(listing->view,
                           has_cost ? listing->line_costs[next] : (struct group_cost){0}, out);
        buffer_printf(out, "%6" PRId64 ":", number);
        write_source_line(line, out);
    }
    if (number <= routine->last_shown - CONTEXT_LINES)
        warnings_add(listing->view->warnings, "%s is shorter than the file that was profiled",
                     profile_string(listing->view->profile, routine->file));
}

static void write_routine(struct listing *listing, const struct routine *routine,
                          struct buffer *out)
{
    const struct view *view = listing->view;
    const char *name = profile_string(view->profile, routine->name);
    const char *file = profile_string(view->profile, routine->file);
    if (!*file) {
        if (routine == &vector_last(&listing->routines) || routine[1].name != routine->name)
            buffer_printf(out, "No source information for %s\n", name);
        return;
    }
    buffer_printf(out, "ROUTINE ======================== %s in %s\n", name, file);
    write_group_cost(view, listing->routine_costs[routine - listing->routines.items], out);
    AUTO_BUFFER struct buffer source = {0};
    struct error *error = source_finder_read(&listing->finder, &view->settings, file, &source);
    if (error) {
        buffer_add_string(out, " Error: ");
        write_source_line(text_of(error->message), out);
    } else {
        write_source(listing, routine, buffer_text(&source), out);
    }
    error_free(error);
}

static void listing_deinit(struct listing *listing)
{
    vector_free(&listing->routines);
    vector_free(&listing->lines);
    free(listing->routine_costs);
    free(listing->line_costs);
    source_finder_deinit(&listing->finder);
}

struct error *write_list(struct view *view, struct buffer *out)
{
    AUTO_REGEX struct regex *subject = NULL;
    TRY(regex_create(view->settings.subject, &subject));
    CLEANUP(listing_deinit) struct listing listing = {view};
    gather(&listing, subject);
    TRY(regex_check(subject));
    if (!listing.routines.count)
        return view_no_match(view);
    buffer_printf(out, "Total: %s\n", view_figure(view, view->total).text);
    vector_each (routine, &listing.routines)
        write_routine(&listing, routine, out);
    return NULL;
}
