/* A library whose second version has another function where the first has real_work. */
#include <unistd.h>

#ifdef SECOND_VERSION
void never_called(void)
{
    for (volatile int i = 0; i < 7; i++)
        continue;
    for (volatile long i = 0; i < 9; i++)
        continue;
}
#endif

__attribute__((noinline)) static void hidden_work(void)
{
    for (volatile int i = 0; i < 200000; i++)
        continue;
}

void real_work(void)
{
    for (volatile int i = 0; i < 200000; i++)
        continue;
    hidden_work();
    getppid();
}
