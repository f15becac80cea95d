/* Measures what it is charged for: address space, locked memory, and its threads' own stacks. */
#include <dwell.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

enum {
#ifdef __aarch64__
    STACK_SIZE = 128 << 10, /* the least that glibc takes there */
#else
    STACK_SIZE = 64 << 10,
#endif
    MOST_THREADS = 2000,
    PAINT = 0x5a,
};

static pthread_barrier_t barrier;

static long address_space_kb(void)
{
    char line[128];
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fgets(line, sizeof line, statm));
    fclose(statm);
    return strtol(line, NULL, 10) * 4;
}

KEPT void work(int milliseconds)
{
    DWELL_SCOPE("work");
    void *volatile block = malloc(4 << 20);
    CHECK(block);
    free(block);
    BURN(milliseconds);
}

static void *work_and_stay(void *milliseconds)
{
    work((int)(long)milliseconds);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void start_threads(pthread_t *threads, int count, long milliseconds)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(threads + i, &attributes, work_and_stay, (void *)milliseconds) == 0);
    pthread_barrier_wait(&barrier);
}

static void end_threads(const pthread_t *threads, int count)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Prints its address space before, while and after the threads live. */
static void run_threads(int count, long milliseconds)
{
    static pthread_t threads[MOST_THREADS];
    work(0);
    long before = address_space_kb();
    start_threads(threads, count, milliseconds);
    long during = address_space_kb();
    end_threads(threads, count);
    printf("%ld %ld %ld\n", before, during, address_space_kb());
}

/* Does as each line of input says, and answers with its address space. */
static void obey(int count)
{
    static pthread_t threads[MOST_THREADS];
    /* Otherwise the heap's size would depend on the order in which the threads end. */
    mallopt(M_TOP_PAD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (strcmp(line, "start\n") == 0)
            start_threads(threads, count, 0);
        else if (strcmp(line, "end\n") == 0)
            end_threads(threads, count);
        for (int i = 0; i < 1000 && strcmp(line, "work\n") == 0; i++)
            work(0);
        printf("%ld\n", address_space_kb());
    }
}

static void *allocate_and_spin(void *unused)
{
    static void *volatile blocks[2000];
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        blocks[i] = realloc(i % 2 ? malloc(100) : calloc(1, 100), 1 << 20);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
    for (volatile long i = 0; i < 100000000; i++)
        continue;
    return unused;
}

/* Marks how far above the thread's own frames its start function is, in the stack's first word. */
static void *note_start_and_allocate(void *stack)
{
    *(char **)stack = __builtin_frame_address(0);
    return allocate_and_spin(NULL) ? stack : NULL;
}

/* Prints the bytes of stack that were used below the thread's start function, and above it. */
static void measure_stack(void)
{
    char *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(stack, PAINT, STACK_SIZE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_SIZE);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, note_start_and_allocate, stack) == 0);
    pthread_join(thread, NULL);
    const char *deepest = stack + sizeof(char *);
    while (*deepest == PAINT)
        deepest++;
    printf("%td %td\n", *(char **)stack - deepest, stack + STACK_SIZE - *(char **)stack);
}

static void lock_everything(void)
{
    work(0);
    dwell_request_end(dwell_request_begin("request"));
    dwell_span_end(dwell_span_start("span"));
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 300000; i++) {
        DWELL_SCOPE("grows the ring");
    }
    void *volatile block = malloc(512 << 10);
    CHECK(block);
    free(block);
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    int threads = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(arguments[1], "threads") == 0)
        run_threads(threads, strtol(arguments[3], NULL, 10));
    else if (strcmp(arguments[1], "obey") == 0)
        obey(threads);
    else if (strcmp(arguments[1], "stack") == 0)
        measure_stack();
    else if (strcmp(arguments[1], "lock") == 0)
        lock_everything();
    for (int i = 0; i < threads && strcmp(arguments[1], "short") == 0; i++) {
        pthread_t thread;
        start_threads(&thread, 1, 0);
        end_threads(&thread, 1);
    }
    return 0;
}
