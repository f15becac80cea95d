/* Holds 10 MiB; briefly 50 more; then leaks 20 more, and dies by the signal that it is given. */
#include <signal.h>
#include <unistd.h>

#include "burn.h"

#define ALLOCATOR(name) \
    DISTINCT static void *name(size_t mebibytes) \
    { \
        void *block = used(malloc(mebibytes << 20)); \
        __asm__ volatile("# " #name); \
        return block; \
    }

ALLOCATOR(steady)
ALLOCATOR(spike)
ALLOCATOR(leak)

int main(int count, char **arguments)
{
    steady(10);
    free(spike(50));
    if (count > 2)
        sleep(2);
    leak(20);
    return raise(atoi(arguments[1]));
}
