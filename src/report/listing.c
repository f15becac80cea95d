#include "report/listing.h"

#include "base/scan.h"
#include "report/graph.h"

enum {
    CONTEXT_LINES = 5
};

static int compare_places(const void *left, const void *right, void *context)
{
    const struct places *places = context;
    const struct code_place *a = &places->all.items[*(const uint32_t *)left];
    const struct code_place *b = &places->all.items[*(const uint32_t *)right];
    int order =
        strcmp(profile_string(places->profile, a->name), profile_string(places->profile, b->name));
    if (!order)
        order = strcmp(profile_string(places->profile, a->file),
                       profile_string(places->profile, b->file));
    return order ? order : COMPARE(a->line, b->line);
}

static void add_place(struct listing *listing, const struct code_place *place)
{
    struct routine *routine = listing->routines.count ? &vector_last(&listing->routines) : NULL;
    if (!routine || routine->name != place->name || routine->file != place->file) {
        routine = vector_extend(&listing->routines, 1);
        *routine = (struct routine){.name = place->name,
                                    .file = place->file,
                                    .first_shown = INT64_MAX,
                                    .last_shown = 0,
                                    .first_line = listing->lines.count,
                                    .line_count = 0};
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

void listing_init(struct listing *listing, struct view *view, struct regex *subject)
{
    *listing = (struct listing){.view = view};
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
    AUTO_FREE struct group_cost *costs =
        sum_groups(view, places, routines, listing->routines.count);
    for (size_t i = 0; i < listing->routines.count; i++)
        listing->routines.items[i].cost = costs[i];
    listing->line_costs = sum_groups(listing->view, places, lines, listing->lines.count);
}

struct error *listing_read(struct listing *listing, const struct routine *routine,
                           struct buffer *source, source_line_vector *lines)
{
    const char *file = profile_string(listing->view->profile, routine->file);
    TRY(source_finder_read(&listing->finder, &listing->view->settings, file, source));
    size_t next = routine->first_line;
    size_t end = next + routine->line_count;
    struct text rest = lines_of(buffer_text(source)).rest;
    int64_t number = 1;
    for (struct text line; rest.length && number <= routine->last_shown; number++) {
        if (!text_split(rest, "\n", &line, &rest))
            line = rest, rest.length = 0;
        if (number < routine->first_shown)
            continue;
        while (next < end && listing->lines.items[next] < number)
            next++;
        bool has_cost = next < end && listing->lines.items[next] == number;
        line.length -= text_ends_with(line, "\r");
        struct group_cost none = {0};
        vector_push(
            lines,
            {.number = number, .text = line, .cost = has_cost ? listing->line_costs[next] : none});
    }
    if (number <= routine->last_shown - CONTEXT_LINES)
        warnings_add(listing->view->warnings, "%s is shorter than the file that was profiled",
                     file);
    return NULL;
}

void listing_deinit(struct listing *listing)
{
    vector_free(&listing->routines);
    vector_free(&listing->lines);
    free(listing->line_costs);
    source_finder_deinit(&listing->finder);
}
