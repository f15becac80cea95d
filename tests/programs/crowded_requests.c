/* Three processes with 400 threads each, of which each serves one request. Then a request hangs. */
#include <dwell.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum {
    THREADS = 400
};

static pthread_barrier_t all_served;

static void *serve(void *name)
{
    dwell_request *request = dwell_request_begin(name);
    usleep(2000);
    dwell_request_end(request);
    pthread_barrier_wait(&all_served);
    return NULL;
}

static void *hang(void *unused)
{
    dwell_request_begin("stuck");
    pause();
    return unused;
}

static void serve_all(char *last_name)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_served, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, serve, i == THREADS / 2 ? last_name : "usual") ==
              0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    for (int i = 0; i < 2; i++)
        if (!fork()) {
            serve_all(i ? "needle" : "");
            return 0;
        }
    serve_all("usual");
    while (wait(NULL) > 0)
        continue;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hang, NULL) == 0);
    usleep(400000);
    dwell_request_end(dwell_request_begin("usual"));
    return 0;
}
