/*
 * namespaced [fork]: a second thread allocates and computes inside a span. With an argument that
 * is in a forked child, in new user, PID and mount namespaces with a /proc of their own.
 */
#include <dwell.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noinline)) static void inner_work(void)
{
    kept = malloc(123456);
    for (struct timespec used = {0}; used.tv_nsec < 150000000;) {
        for (volatile int i = 0; i < 100000; i++) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static void *run(void *unused)
{
    DWELL_SCOPE("inside");
    inner_work();
    return unused;
}

int main(int count, char **arguments)
{
    (void)arguments;
    if (count > 1) {
        int status = 1;
        if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS) != 0)
            return 1;
        if (fork() != 0)
            return wait(&status) < 0 || status != 0;
        if (mount("proc", "/proc", "proc", 0, NULL) != 0)
            return 1;
    }
    pthread_t thread;
    return pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL);
}
