/* `inner` is called 7 times: 3 from main, and 4 from below `outer`, through a function between. */
#include "burn.h"

static volatile int work;

KEPT void leaf(void)
{
    work++;
}

KEPT void inner(void)
{
    leaf();
    work++;
}

KEPT void between(void)
{
    inner();
    inner();
    work++;
}

KEPT void outer(void)
{
    between();
    work++;
}

KEPT void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    work++;
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        inner();
    outer();
    outer();
    descend(70000);
    return 0;
}
