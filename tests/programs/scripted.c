/*
 * Runs the lines "THREAD TIME ACTION TARGET" of its input one at a time, each on its thread and
 * with its own clock at that time. The threads take turns by semaphores, which dwell does not see.
 */
#include <dwell.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "burn.h"

enum {
    MAX_THREADS = 16,
    MAX_LINES = 4096
};

static struct line {
    long long time_ns;
    char action[16];
    int thread;
    int target;
    uint64_t flow;
    dwell_span span;
} lines[MAX_LINES];
static int line_count;
static int current;
static sem_t turns[MAX_THREADS];
static pthread_t threads[MAX_THREADS];
static __thread long long own_time_ns;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){own_time_ns / 1000000000, own_time_ns % 1000000000};
    return 0;
}

static void *run_lines(void *thread);

static void act(struct line *line)
{
    char name[16];
    snprintf(name, sizeof name, "%d", current);
    own_time_ns = line->time_ns;
    if (strcmp(line->action, "instant") == 0)
        dwell_instant(name);
    else if (strcmp(line->action, "send") == 0)
        line->flow = dwell_flow_send();
    else if (strcmp(line->action, "receive") == 0)
        dwell_flow_receive(lines[line->target].flow);
    else if (strcmp(line->action, "begin") == 0)
        line->span = dwell_span_start(name);
    else if (strcmp(line->action, "end") == 0)
        dwell_span_end(lines[line->target].span);
    else if (strcmp(line->action, "create") == 0)
        CHECK(!pthread_create(&threads[line->target], NULL, run_lines, (void *)(long)line->target));
    else if (strcmp(line->action, "join") == 0)
        CHECK(!pthread_join(threads[line->target], NULL));
}

/* The line after a thread's "exit" is its "join". Thread 0 has the last line. */
static void *run_lines(void *thread)
{
    for (;;) {
        CHECK(sem_wait(&turns[(long)thread]) == 0);
        act(&lines[current]);
        bool exits = strcmp(lines[current].action, "exit") == 0;
        if (++current == line_count)
            return NULL;
        CHECK(sem_post(&turns[lines[current].thread]) == 0);
        if (exits)
            return NULL;
    }
}

int main(void)
{
    for (struct line *line = lines;
         line_count < MAX_LINES &&
         scanf("%d %lld %15s %d", &line->thread, &line->time_ns, line->action, &line->target) == 4;
         line++)
        line_count++;
    for (int i = 0; i < MAX_THREADS; i++)
        CHECK(sem_init(&turns[i], 0, i == 0) == 0);
    run_lines(0);
    return 0;
}
