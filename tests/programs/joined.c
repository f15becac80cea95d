/* Marks one request at each line of input, and answers whether it is being recorded. */
#include <dwell.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static void *handle(void *counter)
{
    dwell_request *request = dwell_request_begin("order");
    {
        DWELL_SCOPE("query");
        dwell_note("table", "books");
        dwell_counter_add(counter, 5);
    }
    dwell_request_end(request);
    DWELL_SCOPE("tidy");
    return NULL;
}

int main(void)
{
    dwell_counter *orders = dwell_counter_get("orders");
    dwell_gauge_set(dwell_gauge_get("shelves"), 42);
    dwell_request *lasting = NULL;
    dwell_span span = {0};
    char line[16] = "";
    do {
        pthread_t thread;
        if (*line == 'w') {
            handle(orders);
        } else if (*line == 't') {
            CHECK(!pthread_create(&thread, NULL, handle, orders) && !pthread_join(thread, NULL));
        } else if (*line == 'f' && !fork()) {
            _exit(handle(orders) != NULL);
        } else if (*line == 'b') {
            span = dwell_span_start("lasting span");
            lasting = dwell_request_begin("lasting");
        } else if (*line == 'e') {
            dwell_span_end(dwell_span_start("in lasting"));
            dwell_request_end(lasting);
            dwell_span_end(span);
        }
        wait(NULL);
        int is_recorded = dwell_is_recorded();
        CHECK(is_recorded || *line == 'b' || !dwell_listeners || lasting);
        puts(is_recorded ? "recorded" : "done");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    return 0;
}
