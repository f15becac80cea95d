/* Loads two plugins in turn, so that they reuse one address. Arguments: threads, rounds, ms. */
#include <dlfcn.h>
#include <pthread.h>

#include "burn.h"

static int rounds;
static int milliseconds;

static void use(const char *name)
{
    /* A bare name is found through the caller's run path, which holds $ORIGIN. */
    void *plugin = dlopen(name, RTLD_NOW);
    CHECK(plugin);
    ((void (*)(int))dlsym(plugin, "run"))(milliseconds);
    CHECK(dlclose(plugin) == 0);
}

DISTINCT static void use_first(void)
{
    use("libfirst.so");
    NO_TAIL_CALL();
}

DISTINCT static void use_second(void)
{
    use("libsecond.so");
    NO_TAIL_CALL();
}

static void *alternate(void *unused)
{
    for (int i = 0; i < rounds; i++) {
        use_first();
        use_second();
    }
    return unused;
}

int main(int count, char **arguments)
{
    CHECK(count == 4);
    int thread_count = atoi(arguments[1]);
    rounds = atoi(arguments[2]);
    milliseconds = atoi(arguments[3]);
    pthread_t threads[16];
    for (int i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], NULL, alternate, NULL) == 0);
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
