/* Spends three parts of its time in one function and one in another. Argument: rounds of 40 ms. */
#include "burn.h"

DISTINCT static void three_parts(long part)
{
    BURN(3 * part);
}

DISTINCT static void one_part(long part)
{
    BURN(part);
}

int main(int count, char **arguments)
{
    puts("started");
    fflush(stdout);
    for (int round = count > 1 ? atoi(arguments[1]) : 10; round > 0; round--) {
        /* Rounds of one length would keep step with the kernel's tick. */
        long part = 8 + round % 5;
        three_parts(part);
        one_part(part);
    }
    puts("finished");
    return 0;
}
