/* What libdwell needs of machine.h. */
#include "runtime/core/machine.h"

void machine_copy(void *destination, const void *source, size_t size)
{
    /* Or the compiler would make the loop a call of memcpy. */
    volatile char *to = destination;
    for (const char *from = source; size; size--)
        *to++ = *from++;
}
