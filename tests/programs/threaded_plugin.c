/* Usage: threaded_plugin LIBRARY. Built with -shared, it is that library too. */
#include <dlfcn.h>
#include <pthread.h>

#include "burn.h"

void *plugin_work(void *unused);
KEPT void *plugin_work(void *unused)
{
    BURN(300);
    used(malloc(54321));
    return unused;
}

int main(int count, char **arguments)
{
    CHECK(count == 2 && !dlerror());
    pthread_t thread;
    void *(*work)(void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "plugin_work");
    CHECK(work && pthread_create(&thread, NULL, work, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    return 0;
}
