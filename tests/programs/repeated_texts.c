/* Requests whose names and notes repeat, or nearly do. Each prints what its own timings say. */
#include <dwell.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static void print_timings(dwell_request *request)
{
    dwell_timings *timings = dwell_request_timings(request);
    printf("%s", timings->name);
    for (size_t i = 0; i < timings->span_count; i++) {
        const dwell_timed_span *span = timings->spans[i];
        printf(" [%s", span->name);
        for (size_t note = 0; note < span->note_count; note++)
            printf(" %s=%s", span->notes[note]->title, span->notes[note]->text);
        printf("]");
    }
    printf("\t%lld\n", (long long)timings->spans[0]->elapsed_ns);
    dwell_timings_free(timings);
}

static void serve(int number)
{
    static char changing[32], long_text[2000];
    memset(long_text, 'x', sizeof long_text - 1);
    dwell_request *request = dwell_request_begin(number % 2 ? "odd" : "even");
    dwell_span first = dwell_span_start_noted("query", "sql", "SELECT 1");
    usleep(number % 100 ? 0 : 5000);
    dwell_span_end(first);
    /* One address with three texts; then more texts than there is room to keep. */
    snprintf(changing, sizeof changing, "colour %d", number % 3);
    dwell_span outer = dwell_span_start_noted(changing, changing, changing);
    for (int i = 0; i < 20; i++) {
        snprintf(changing, sizeof changing, "a key of its own: %d", number * 2 + i / 10);
        dwell_note("key", changing);
    }
    dwell_span_end(dwell_span_start_noted("", "", "untitled"));
    dwell_span_end(dwell_span_start_noted(NULL, "blank", NULL));
    dwell_span_note(first, "long", long_text + number % 4 * 600);
    dwell_span_end(outer);
    print_timings(request);
    dwell_request_end(request);
}

static void query(int requests)
{
    static char statement[400];
    memset(statement, 'q', sizeof statement - 1);
    while (requests--) {
        dwell_request *request = dwell_request_begin("request");
        for (int i = 0; i < 10; i++)
            dwell_span_end(dwell_span_start_noted("query", "sql", statement));
        dwell_request_end(request);
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1) {
        kill(getppid(), SIGSTOP);
        query(200);
        return kill(getppid(), SIGCONT);
    }
    for (int number = 0; number < 100; number++)
        serve(number);
    fflush(stdout);
    if (fork() > 0)
        return wait(NULL) < 0;
    for (int number = 100; number < 3000; number++)
        serve(number);
    return 0;
}
