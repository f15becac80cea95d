/* Requests whose time is divided in known ways. */
#include <dwell.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;

KEPT static void compact(void)
{
    usleep(300000);
    NO_TAIL_CALL();
}

static void *janitor(void *unused)
{
    prctl(PR_SET_NAME, "janitor");
    pthread_mutex_lock(&orders_lock);
    sem_post(&is_held);
    compact();
    pthread_mutex_unlock(&orders_lock);
    return unused;
}

KEPT static void reserve_stock(void)
{
    DWELL_SCOPE("reserve");
    pthread_mutex_lock(&orders_lock);
    pthread_mutex_unlock(&orders_lock);
}

KEPT static void back_off(void)
{
    DWELL_SCOPE("retry");
    usleep(250000);
}

static void checkout(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, janitor, NULL) == 0);
    sem_wait(&is_held);
    dwell_request *request = dwell_request_begin("checkout");
    reserve_stock();
    BURN(100);
    back_off();
    dwell_request_end(request);
    pthread_join(thread, NULL);
}

static void *do_part(void *id)
{
    dwell_request *part = dwell_request_join(*(const uint64_t *)id);
    back_off();
    dwell_request_end(part);
    return NULL;
}

static void fan_out(void)
{
    pthread_t threads[2];
    dwell_request *request = dwell_request_begin("fan_out");
    uint64_t id = dwell_request_id(request);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, do_part, &id) == 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    dwell_request_end(request);
}

static void queued(void)
{
    dwell_request *request = dwell_request_begin("queued");
    dwell_request_switch(NULL);
    usleep(100000);
    dwell_request_switch(request);
    dwell_request_end(request);
}

int main(void)
{
    /* As in a service, the first request does not come in the moment of the exec. */
    usleep(200000);
    checkout();
    fan_out();
    queued();
    for (int i = 0; i < 200; i++) {
        dwell_request *request = dwell_request_begin("brief");
        usleep(200);
        dwell_request_end(request);
    }
    return 0;
}
