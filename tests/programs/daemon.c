/* Daemonises, and works after the command itself has exited. */
#include <unistd.h>

#include "burn.h"

DISTINCT static void daemon_work(void)
{
    BURN(400);
}

int main(void)
{
    CHECK(daemon(0, 0) == 0);
    daemon_work();
    return 0;
}
