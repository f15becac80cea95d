/* A library that asks the loader a question whose answer depends on who asks. Build it with -O2. */
#include <dlfcn.h>

#include "shapes.h"

TRACED void *tail_dlsym(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

/* No later library defines this function, but an earlier one's search would find it here. */
TRACED int is_defined_again(void)
{
    return tail_dlsym("is_defined_again") != NULL;
}
