/* Small call trees, chosen by the first argument. With -DPLUGIN it is the library that it loads. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"
#include "modes.h"

#ifdef PLUGIN

static KEPT void plugin_inner(void)
{
    NO_TAIL_CALL();
}

KEPT void plugin_entry(void (*callback)(void))
{
    plugin_inner();
    callback();
    NO_TAIL_CALL();
}

#else

static char **words;

KEPT void leaf(void)
{
    NO_TAIL_CALL();
}

KEPT void middle(void)
{
    leaf();
    NO_TAIL_CALL();
}

KEPT void tail(void)
{
    middle();
}

KEPT int compare(const void *left, const void *right)
{
    leaf();
    return *(const int *)left - *(const int *)right;
}

KEPT void clean_up(const int *unused)
{
    (void)unused;
}

KEPT void root(int again)
{
    __attribute__((cleanup(clean_up))) int guard = 0;
    if (again) {
        root(again - 1);
        return;
    }
    int pair[] = {2, 1};
    void (*volatile pointer)(void) = tail;
    pointer();
    qsort(pair, 2, sizeof *pair, compare);
}

KEPT void rule(void)
{
    middle();
    root(1);
    middle();
}

KEPT void *in_thread(void *unused)
{
    leaf();
    pthread_exit(unused);
}

KEPT void family(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    if (fork() == 0) {
        middle();
        execl(words[0], words[0], "rule", NULL);
    }
    CHECK(wait(NULL) > 0);
}

KEPT void loading(void)
{
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(words[2], RTLD_NOW);
        CHECK(library);
        ((void (*)(void (*)(void)))dlsym(library, "plugin_entry"))(leaf);
        CHECK(dlclose(library) == 0);
    }
}

KEPT void fault(volatile int *place)
{
    *place = 1;
}

KEPT void crashing(void)
{
    leaf();
    fault(used(NULL));
    NO_TAIL_CALL();
}

KEPT void spin(void)
{
    free(used(malloc(123)));
    BURN(200);
}

KEPT void busy(void)
{
    spin();
    usleep(300000);
}

KEPT void many(void)
{
    CHECK(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
    for (int i = 0; i < 100000; i++)
        middle();
    CHECK(puts("done") >= 0 && fflush(stdout) == 0 && getchar() == EOF);
    tail();
    NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
    words = arguments;
    RUN_MODE(count, arguments, MODE(rule), MODE(family), MODE(loading), MODE(crashing), MODE(busy),
             MODE(many));
}

#endif
