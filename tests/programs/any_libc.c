/* Works, allocates and uses a thread, with any C library. Then it runs its arguments, if any. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void *volatile kept;

__attribute__((noinline)) int work(int rounds);
int work(int rounds)
{
    volatile int sum = 0;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (int i = 0; i < 1000000; i++)
            sum = sum ^ i;
    kept = malloc(12345);
    return rounds + 1;
}

static void *in_thread(void *unused)
{
    free(kept = aligned_alloc(64, 640));
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
        return 1;
    printf("%d\n", work(count));
    fflush(stdout);
    if (count == 1)
        return 0;
    /* By a bare system call, which no stand-in can see. */
    if (fork() == 0)
        _exit((int)syscall(SYS_execve, arguments[1], arguments + 1, environ));
    int status = 1;
    wait(&status);
    return status != 0;
}
