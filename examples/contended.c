/* Clerks who need a lock for a moment, and a janitor who keeps it for a second. */
#include <pthread.h>
#include <unistd.h>

enum {
    CLERKS = 4
};

static pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
static int reserved;

static void *reserve_stock(void *unused)
{
    pthread_setname_np(pthread_self(), "clerk");
    pthread_mutex_lock(&orders_lock);
    reserved++;
    pthread_mutex_unlock(&orders_lock);
    return unused;
}

static void compact_orders(void)
{
    sleep(1);
}

int main(void)
{
    pthread_t clerks[CLERKS];
    pthread_setname_np(pthread_self(), "janitor");
    pthread_mutex_lock(&orders_lock);
    for (int i = 0; i < CLERKS; i++)
        pthread_create(&clerks[i], NULL, reserve_stock, NULL);
    compact_orders();
    pthread_mutex_unlock(&orders_lock);
    for (int i = 0; i < CLERKS; i++)
        pthread_join(clerks[i], NULL);
    return reserved != CLERKS;
}
