/* Spends three parts of its time in one function and one in another. Argument: rounds of 40 ms. */
#include "burn.h"

DISTINCT static void three_parts(void)
{
    BURN(30);
}

DISTINCT static void one_part(void)
{
    BURN(10);
}

int main(int count, char **arguments)
{
    puts("started");
    fflush(stdout);
    for (int round = count > 1 ? atoi(arguments[1]) : 10; round > 0; round--) {
        three_parts();
        one_part();
    }
    puts("finished");
    return 0;
}
