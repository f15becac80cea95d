#include <pthread.h>
#include <stdlib.h>

void spinInGo(void);

void *volatile leaked;

void leak(void)
{
    leaked = malloc(12345);
}

void call_back(void)
{
    spinInGo();
}

static void *run_thread(void *unused)
{
    spinInGo();
    return unused;
}

void call_back_on_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
}
