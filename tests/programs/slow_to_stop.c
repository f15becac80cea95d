/*
 * One thread goes from one vfork to the next, and cannot stop during any. Once armed, it stays in
 * the first during which it is traced, until it is told to wake. Another thread keeps making calls.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool is_armed;
static atomic_long rounds;

static bool is_traced(int status_file)
{
    char text[4096] = "";
    return pread(status_file, text, sizeof text - 1, 0) > 0 && !strstr(text, "TracerPid:\t0\n");
}

/* With CLONE_VFORK, its parent sleeps in the kernel until this returns. */
static int hold_parent(void *status_file)
{
    usleep(100000);
    if (is_traced(*(int *)status_file))
        while (is_armed)
            usleep(1000);
    return 0;
}

static void *keep_forking(void *unused)
{
    static _Alignas(16) char stack[64 << 10];
    int status_file = open("/proc/thread-self/status", O_RDONLY);
    for (;; rounds++)
        waitpid(clone(hold_parent, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD,
                      &status_file),
                NULL, 0);
    return unused;
}

__attribute__((noinline)) static int in_call(int number)
{
    volatile int copy = number;
    return copy + 1;
}

static void *keep_calling(void *unused)
{
    for (int number = 0;; number = in_call(number) % 100)
        if (!number)
            usleep(1000);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_forking, NULL);
    pthread_create(&thread, NULL, keep_calling, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        is_armed = strcmp(line, "arm\n") == 0;
        printf("%ld\n", rounds);
    }
    return 0;
}
