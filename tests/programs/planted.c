/*
 * A service that knows nothing of dwell. Each argument is a name, of which it handles 100 requests.
 * One of those is slow, for the cause that the name gives. It prints each request's duration.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum {
    REQUESTS = 100,
    DELAY_US = 150000,
    HOGS = 6
};

static pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static int ends[2];
static atomic_bool hogs_stop;
static volatile long sink;

static long now_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

APART void compute(long microseconds)
{
    for (long end = now_us(CLOCK_THREAD_CPUTIME_ID) + microseconds;
         now_us(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 10000; i++)
            sink += i;
}

APART void render(long microseconds)
{
    compute(microseconds);
}

APART void query(const char *sql)
{
    compute(200 + (long)strlen(sql));
}

APART void back_off(useconds_t microseconds)
{
    sink += usleep(microseconds);
}

APART void compact(void)
{
    sink += usleep(DELAY_US);
}

static void *janitor(void *unused)
{
    pthread_setname_np(pthread_self(), "janitor");
    pthread_mutex_lock(&orders_lock);
    sem_post(&is_held);
    compact();
    pthread_mutex_unlock(&orders_lock);
    return unused;
}

APART void reserve_stock(void)
{
    pthread_mutex_lock(&orders_lock);
    sink += pthread_mutex_unlock(&orders_lock);
}

static void *reply_late(void *unused)
{
    usleep(DELAY_US);
    sink += write(ends[1], "!", 1);
    return unused;
}

APART void await_reply(void)
{
    char reply;
    sink += read(ends[0], &reply, 1);
}

APART void run_tool(void)
{
    pid_t child = fork();
    if (!child)
        _exit(usleep(DELAY_US));
    sink += waitpid(child, NULL, 0);
}

static void *hog(void *unused)
{
    while (!hogs_stop)
        continue;
    return unused;
}

APART void handle(const char *name, bool is_slow)
{
    for (int i = 0; i < (is_slow && !strcmp(name, "spans") ? 601 : 1); i++)
        query("SELECT price FROM items WHERE id = ?");
    if (!strcmp(name, "none"))
        back_off(10000);
    if (!is_slow)
        return;
    if (!strcmp(name, "cpu") || !strcmp(name, "runqueue"))
        render(strcmp(name, "cpu") ? DELAY_US / 4 : DELAY_US);
    else if (!strcmp(name, "sleep"))
        back_off(DELAY_US);
    else if (!strcmp(name, "lock") || !strcmp(name, "hung"))
        reserve_stock();
    else if (!strcmp(name, "network") || !strcmp(name, "pipe"))
        await_reply();
    else if (!strcmp(name, "child"))
        run_tool();
    sink++;
}

static void *hang(void *name)
{
    handle(name, true);
    return NULL;
}

/* Starts what makes the next request slow. Returns how many threads that is. */
static int plant(const char *name, pthread_t *threads)
{
    if (!strcmp(name, "lock")) {
        pthread_create(threads, NULL, janitor, NULL);
        return !sem_wait(&is_held);
    }
    if (!strcmp(name, "network") || !strcmp(name, "pipe"))
        return !(*name == 'p' ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) &&
               !pthread_create(threads, NULL, reply_late, NULL);
    if (strcmp(name, "runqueue") != 0)
        return 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    for (int i = 0; i < HOGS; i++)
        pthread_create(threads + i, NULL, hog, NULL);
    return HOGS;
}

static void serve(const char *name)
{
    for (int i = 0; i < REQUESTS; i++) {
        pthread_t threads[HOGS];
        bool is_slow = i == REQUESTS - 1 && strcmp(name, "hung") != 0;
        hogs_stop = false;
        int count = is_slow ? plant(name, threads) : 0;
        long start_us = now_us(CLOCK_MONOTONIC);
        handle(name, is_slow);
        printf("%s %ld\n", name, now_us(CLOCK_MONOTONIC) - start_us);
        hogs_stop = true;
        while (count)
            pthread_join(threads[--count], NULL);
    }
}

int main(int count, char **names)
{
    sem_init(&is_held, 0, 0);
    for (int i = 1; i < count; i++) {
        serve(names[i]);
        if (!strcmp(names[i], "hung")) {
            pthread_t thread;
            pthread_mutex_lock(&orders_lock);
            pthread_create(&thread, NULL, hang, names[i]);
            back_off(800000);
        }
    }
    return 0;
}
