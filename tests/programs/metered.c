/* Does known amounts of what metrics count. The first argument says which. */
#include <dwell.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

enum {
    MEGABYTE = 1 << 20,
    MILLISECOND = 1000000,
};

#define SECOND INT64_C(1000000000)

static void nap(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * MILLISECOND};
    while (nanosleep(&left, &left) != 0)
        continue;
}

static void *sleep_on(void *unused)
{
    for (;;)
        nap(10000);
    return unused;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void use_resources(void)
{
    static char block[MEGABYTE];
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, sleep_on, NULL);
    int sink = -1;
    for (int i = 0; i < 40; i++)
        sink = open("/dev/null", O_WRONLY);
    size_t size = (size_t)64 * MEGABYTE;
    memset(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
    for (int i = 0; i < 100; i++, nap(11))
        if (write(sink, block, sizeof block) < 0)
            abort();
    while (clock() < CLOCKS_PER_SEC / 3)
        continue;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %ld %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_minflt,
           usage.ru_nvcsw);
}

/* Each round is 4 allocations of 1,000 bytes in all, and 4 frees. */
static void *allocate(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        void *volatile first = malloc(100);
        void *volatile second = calloc(10, 20);
        first = realloc(first, 316);
        void *volatile third = aligned_alloc(64, 384);
        free(first);
        free(second);
        free(third);
        third = NULL;
        free(third);
    }
    return NULL;
}

static void allocate_on_threads(long rounds)
{
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, allocate, (void *)rounds);
        allocate((void *)rounds);
        pthread_join(thread, NULL);
    }
}

static void grow_and_shrink(void)
{
    static void *volatile blocks[20];
    for (int i = 0; i < 20; i++)
        blocks[i] = malloc((size_t)16 * MEGABYTE);
    nap(1500);
    for (int i = 0; i < 20; i++)
        free(blocks[i]);
}

static void pause_often(void)
{
    for (int i = 1; i <= 1000; i++)
        dwell_gc_pause_add(i == 3 ? 7 * MILLISECOND : 1000);
}

static void pause_long(void)
{
    dwell_gc_pause_begin();
    dwell_gc_pause_begin();
    dwell_gc_pause_end();
    nap(2300);
    dwell_gc_pause_end();
    dwell_gc_pause_end();
}

static void count(void)
{
    dwell_counter_add(dwell_counter_get("jobs"), 30);
    dwell_counter_add(dwell_counter_get("jobs"), 8);
    dwell_gauge_set(dwell_gauge_get("queue \"\x1b[31m"), -2.5);
    dwell_gauge_set(dwell_gauge_get("nan"), NAN);
    dwell_gauge_set(dwell_gauge_get("infinite"), INFINITY);
    dwell_gauge_get("never set");
}

static void count_too_much(void)
{
    dwell_gauge_set(dwell_gauge_get("threads"), 1000);
    for (int i = 0; i < 300; i++) {
        char name[20];
        snprintf(name, sizeof name, "gauge%d", i);
        dwell_gauge_set(dwell_gauge_get(name), i);
    }
}

static void count_in_a_family(char *self)
{
    dwell_counter *jobs = dwell_counter_get("jobs");
    dwell_counter_add(jobs, 1000);
    if (fork() == 0) {
        dwell_counter_add(jobs, 7);
        nap(1300);
        _exit(0);
    }
    wait(NULL);
    execl(self, self, "count", NULL);
}

static void print_report(dwell_metrics *report)
{
    printf("[%lld,%zu,%s]\n", (long long)report->period_ns, report->point_count, report->json);
    dwell_metrics_free(report);
}

static void report(void)
{
    print_report(dwell_metrics_report());
    dwell_counter_add(dwell_counter_get("jobs"), 500);
    dwell_metrics_reset_at(10 * SECOND);
    count();
    pause_often();
    print_report(dwell_metrics_report_at(10 * SECOND));
    print_report(dwell_metrics_report_at(9 * SECOND));
    print_report(dwell_metrics_report_at(10 * SECOND + 19 * SECOND / 10));
    print_report(dwell_metrics_report_at(20 * SECOND));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "resources") == 0)
        use_resources();
    else if (strcmp(mode, "allocate") == 0)
        allocate_on_threads(strtol(argv[2], NULL, 10));
    else if (strcmp(mode, "shrink") == 0)
        grow_and_shrink();
    else if (strcmp(mode, "pause-often") == 0)
        pause_often();
    else if (strcmp(mode, "pause-long") == 0)
        pause_long();
    else if (strcmp(mode, "count") == 0)
        count();
    else if (strcmp(mode, "too-much") == 0)
        count_too_much();
    else if (strcmp(mode, "family") == 0)
        count_in_a_family(argv[0]);
    else if (strcmp(mode, "report") == 0)
        report();
}
