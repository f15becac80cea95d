/* A request, a span and a note, all named by the argument. */
#include <dwell.h>

int main(int count, char **arguments)
{
    const char *name = arguments[count - 1];
    dwell_request *request = dwell_request_begin(name);
    dwell_span span = dwell_span_start(name);
    dwell_span_note(span, name, name);
    dwell_span_end(span);
    dwell_request_end(request);
    return 0;
}
