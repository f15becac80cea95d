#include "capture/inject/tracer_thread.h"

#include <pthread.h>

#include "base/clock.h"

struct errand_of_tracer {
    void (*work)(void *argument);
    void *argument;
};

static void *run(void *context)
{
    const struct errand_of_tracer *errand = context;
    pthread_setname_np(pthread_self(), "dwell-tracer"); /* for whoever looks up a TracerPid */
    errand->work(errand->argument);
    return NULL;
}

void run_as_tracer(void (*work)(void *argument), void *argument, void (*meanwhile)(void *context),
                   void *context)
{
    struct errand_of_tracer errand = {.work = work, .argument = argument};
    pthread_t tracer;
    if (pthread_create(&tracer, NULL, run, &errand) != 0) {
        work(argument);
        return;
    }
    for (;;) {
        struct timespec until = ns_timespec(clock_ns(CLOCK_REALTIME) + 5 * MILLISECOND);
        if (pthread_timedjoin_np(tracer, NULL, &until) == 0)
            return;
        if (meanwhile)
            meanwhile(context);
    }
}
