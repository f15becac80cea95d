/* Prints how many times it was sent SIGINT, shortly after the first. */
#include <signal.h>

#include "burn.h"

static volatile sig_atomic_t interrupts;

static void on_interrupt(int number)
{
    (void)number;
    interrupts++;
}

int main(void)
{
    signal(SIGINT, on_interrupt);
    puts("started");
    fflush(stdout);
    for (int i = 0; i < 20000 && !interrupts; i++)
        BURN(1);
    BURN(200);
    printf("%d\n", interrupts);
    return 7;
}
