/* Works for 300 ms, and then dies in a way that gives no one a chance to tidy up. */
#include <signal.h>

#include "burn.h"

DISTINCT static void last_work(void)
{
    BURN(300);
}

int main(void)
{
    last_work();
    return raise(SIGKILL);
}
