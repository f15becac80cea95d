/* Spends 0.1 s of CPU time in its own code, and as much in code that no file holds. */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    ROUNDS = 1000000
};

int main(void)
{
#if defined(__x86_64__)
    static const char count_down[] = "\xff\xcf\x75\xfc\xc3"; /* 1: dec %edi; jnz 1b; ret */
#else
    /* 1: subs w0, w0, #1; b.ne 1b; ret */
    static const unsigned count_down[] = {0x71000400, 0x54ffffe1, 0xd65f03c0};
#endif
    void *page = mmap(NULL, sizeof count_down, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    memcpy(page, count_down, sizeof count_down);
    __builtin___clear_cache(page, (char *)page + sizeof count_down);
    while (clock() < CLOCKS_PER_SEC / 10)
        for (volatile int round = 0; round < ROUNDS; round++)
            continue;
    while (clock() < CLOCKS_PER_SEC / 5)
        ((void (*)(int))page)(ROUNDS);
    return 0;
}
