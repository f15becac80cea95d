/* Usage: exported SCENE. No name is used twice in a scene, so a test can pair events by name. */
#include <dwell.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void on_another_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0)
        abort();
    pthread_join(thread, NULL);
}

static void *nest_on_worker(void *unused)
{
    DWELL_SCOPE("worker");
    dwell_span_end(dwell_span_start("task"));
    return unused;
}

static void nested(void)
{
    DWELL_SCOPE("outer");
    {
        DWELL_SCOPE("first");
        DWELL_SCOPE("innermost");
        usleep(2000);
    }
    DWELL_SCOPE("second");
    on_another_thread(nest_on_worker, NULL);
}

static void *end_span(void *span)
{
    DWELL_SCOPE("taker");
    dwell_span_end(*(dwell_span *)span);
    return NULL;
}

static void handed_over(void)
{
    DWELL_SCOPE("giver");
    dwell_span span = dwell_span_start("handed over");
    on_another_thread(end_span, &span);
}

static void overlapping(void)
{
    dwell_span early = dwell_span_start("early");
    dwell_span late = dwell_span_start("late");
    dwell_span_end(early);
    dwell_span_end(late);
}

static void unended(void)
{
    dwell_span_start("never ended");
    dwell_span_end(dwell_span_start("ended"));
}

static void noted(void)
{
    dwell_instant("before");
    dwell_span request = dwell_span_start("request");
    dwell_span_note(request, "path", "/index");
    {
        DWELL_SCOPE("query");
        dwell_note("table", "users");
        dwell_span_notef(request, "status", "%d", 200);
        dwell_instant("during");
    }
    dwell_span_end(request);
}

static void *answer(void *argument)
{
    uint64_t *flow = argument;
    DWELL_SCOPE("server");
    dwell_flow_receive(*flow);
    *flow = dwell_flow_send();
    return NULL;
}

static void round_trip(void)
{
    uint64_t flow = dwell_flow_send();
    on_another_thread(answer, &flow);
    dwell_flow_receive(flow);
}

static void *receive(void *flow)
{
    dwell_flow_receive(*(uint64_t *)flow);
    return NULL;
}

static void broadcast(void)
{
    uint64_t flow = dwell_flow_send();
    on_another_thread(receive, &flow);
    on_another_thread(receive, &flow);
}

static void forked(void)
{
    dwell_span_end(dwell_span_start("parent"));
    uint64_t flow = dwell_flow_send();
    if (fork() == 0) {
        dwell_flow_receive(flow);
        dwell_span_end(dwell_span_start("child"));
        _exit(0);
    }
    wait(NULL);
}

static void odd_names(void)
{
    dwell_span_end(dwell_span_start("\"quoted\" \\ back"));
    dwell_span_end(dwell_span_start("line\nfeed\ttab\x01\x1b\x7f"));
    dwell_span_end(dwell_span_start("caf\xc3\xa9 \xf0\x9f\x94\xa5"));
    dwell_span_end(dwell_span_start("stray \xff"));
    dwell_span_end(dwell_span_start("surrogate \xed\xa0\x80"));
    dwell_span_end(dwell_span_start("overlong \xc0\xaf"));
    dwell_span span = dwell_span_start("cut \xe2\x82");
    dwell_span_note(span, "title \"\n\xfe", "text \"\\\r\x80");
    dwell_instant("instant \"\x02\xf5");
    dwell_span_end(span);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"nested", nested},
        {"handed_over", handed_over},
        {"overlapping", overlapping},
        {"unended", unended},
        {"noted", noted},
        {"round_trip", round_trip},
        {"broadcast", broadcast},
        {"forked", forked},
        {"odd_names", odd_names},
    };
    for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
