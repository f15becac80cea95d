/* -list: the source of the matching functions, with the cost of each line. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/scan.h"
#include "report/listing.h"
#include "report/writers.h"

static void write_source_line(struct text line, struct buffer *out)
{
    for (struct text before; text_split(line, "\t", &before, &line); buffer_add_char(out, '\t'))
        escape_printable(out, before);
    escape_printable(out, line);
    buffer_add_char(out, '\n');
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
    write_group_cost(view, routine->cost, out);
    AUTO_BUFFER struct buffer source = {0};
    AUTO_VECTOR source_line_vector lines = {0};
    struct error *error = listing_read(listing, routine, &source, &lines);
    if (error) {
        buffer_add_string(out, " Error: ");
        write_source_line(text_of(error->message), out);
    }
    vector_each (line, &lines) {
        write_cost_columns(view, line->cost, out);
        buffer_printf(out, "%6" PRId64 ":", line->number);
        write_source_line(line->text, out);
    }
    error_free(error);
}

struct error *write_list(struct view *view, struct buffer *out)
{
    AUTO_REGEX struct regex *subject = NULL;
    TRY(regex_create(view->settings.subject, &subject));
    CLEANUP(listing_deinit) struct listing listing;
    listing_init(&listing, view, subject);
    TRY(regex_check(subject));
    if (!listing.routines.count)
        return view_no_match(view);
    buffer_printf(out, "Total: %s\n", view_figure(view, view->total).text);
    vector_each (routine, &listing.routines)
        write_routine(&listing, routine, out);
    return NULL;
}
