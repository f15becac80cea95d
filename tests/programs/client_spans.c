/* Two requests with the spans and notes that --requests gives. The caller samples only the first.
 */
#include <dwell.h>

int main(void)
{
    dwell_request *request = dwell_request_begin("GET /books");
    dwell_note("status", "503");
    dwell_span_end(dwell_span_start_noted("sql", "sql", "SELECT title FROM books WHERE id = ?"));
    dwell_span call = dwell_span_start_noted("http", "method", "GET");
    dwell_span_note(call, "host", "[::1]:8080");
    dwell_span_end(call);
    dwell_request_end(request);

    request = dwell_request_begin("GET /unsampled");
    dwell_note("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00");
    dwell_request_end(request);
    return 0;
}
