/*
 * Usage: PROGRAM THREADS SPANS
 * Times two rdtsc, and then the includer's span, SPANS times on each thread. For each of the two
 * it prints a line with the wall time and the threads' CPU time, in nanoseconds a turn.
 */
#ifndef SPAN_LOOP_H
#define SPAN_LOOP_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_THREADS = 64
};

static void make_spans(long count);

static void read_counter_twice(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("rdtsc; rdtsc" ::: "rax", "rdx", "memory");
}

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*loop)(long count);
    long count;
    double wall_ns, cpu_ns;
};

static double now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(worker->start);
    double wall = now_ns(CLOCK_MONOTONIC), cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
    worker->loop(worker->count);
    worker->cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
    worker->wall_ns = now_ns(CLOCK_MONOTONIC) - wall;
    return NULL;
}

static void time_loop(void (*loop)(long count), long threads, long count)
{
    struct worker workers[MAX_THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)threads);
    for (long i = 0; i < threads; i++) {
        workers[i] = (struct worker){.start = &start, .loop = loop, .count = count};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    double slowest_ns = 0, cpu_ns = 0;
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        slowest_ns = workers[i].wall_ns > slowest_ns ? workers[i].wall_ns : slowest_ns;
        cpu_ns += workers[i].cpu_ns;
    }
    pthread_barrier_destroy(&start);
    printf("%f %f\n", slowest_ns / (double)count, cpu_ns / (double)(threads * count));
}

static int time_spans(int argc, char **argv)
{
    long threads = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS) {
        fprintf(stderr, "Usage: %s THREADS SPANS\n", argv[0]);
        return 2;
    }
    long count = strtol(argv[2], NULL, 10);
    time_loop(read_counter_twice, threads, count);
    time_loop(make_spans, threads, count);
    return 0;
}

#endif
