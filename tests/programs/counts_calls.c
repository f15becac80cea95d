/* For each number that it reads, calls `step` that many times, and then prints "done". */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) long step(long number)
{
    __asm__ volatile("nop; nop; nop; nop; nop" : "+r"(number));
    return number + 1;
}

int main(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        for (long done = 0; done < count;)
            done = step(done);
        if (puts("done") < 0 || fflush(stdout) != 0)
            return 1;
    }
    return 0;
}
