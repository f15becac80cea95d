/* A hundred quick requests, one that is slow on two threads, and one that never ends. */
#include <dwell.h>
#include <pthread.h>

#include "burn.h"

static DISTINCT void *compress(void *id)
{
    dwell_request *part = dwell_request_join((uint64_t)id);
    dwell_span span = dwell_span_start("compress");
    BURN(100);
    dwell_span_end(span);
    dwell_request_end(part);
    return NULL;
}

static DISTINCT void scan_table(void)
{
    dwell_span span = dwell_span_start_noted("sql", "query", "SELECT \"x\"\r\n\033[2JFROM t");
    free(used(malloc(5000)));
    BURN(200);
    dwell_span_end(span);
}

static DISTINCT void between_requests(void)
{
    free(used(malloc(77)));
    BURN(100);
}

int main(void)
{
    for (int i = 0; i < 100; i++) {
        dwell_request *request = dwell_request_begin("GET /quick");
        free(used(malloc(10)));
        dwell_request_end(request);
    }
    dwell_request *request = dwell_request_begin("GET /slow\033[31m");
    scan_table();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, compress, (void *)dwell_request_id(request)) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    dwell_request_end(request);
    between_requests();
    dwell_request_begin("GET /stuck");
    dwell_span_start("wait");
    return 0;
}
