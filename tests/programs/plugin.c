/* Built several times, with ENTRY as the name of the function that does the work. */
#include "burn.h"

#ifndef ENTRY
#define ENTRY plugin_work
#endif

DISTINCT static void ENTRY(int milliseconds)
{
    BURN(milliseconds);
}

void run(int milliseconds)
{
    ENTRY(milliseconds);
    NO_TAIL_CALL();
}
