/* Requests of ten spans, each with the same note. They need 22 readings of the clock. */
#include <dwell.h>

#include "span_loop.h"

static void make_spans(long count)
{
    for (long i = 0; i < count; i++) {
        dwell_request *request = dwell_request_begin("GET /books/:id");
        for (int span = 0; span < 10; span++)
            dwell_span_end(dwell_span_start_noted(
                "query", "sql",
                "SELECT books.title, authors.name FROM books JOIN authors ON authors.id = "
                "books.author_id WHERE books.id = ?"));
        dwell_request_end(request);
    }
}

int main(int argc, char **argv)
{
    return time_spans(argc, argv);
}
