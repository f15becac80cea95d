/* Works below a 70 KB frame, and at the bottom of a recursion 5,000 deep. */
#include <string.h>

#include "burn.h"

DISTINCT static void leaf(void)
{
    BURN(300);
}

DISTINCT static void decoy(void **slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        slots[i] = __builtin_return_address(0);
}

DISTINCT static void fill_with_return_addresses(void **slots, size_t count)
{
    decoy(slots, count);
    NO_TAIL_CALL();
}

/* The frame is full of bait for an unwinder that scans the stack. */
DISTINCT static void big_frame(void)
{
    void *slots[70000 / sizeof(void *)];
    fill_with_return_addresses(slots, sizeof slots / sizeof *slots);
    leaf();
    __asm__ volatile("" : : "r"(slots) : "memory");
}

DISTINCT static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
    NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "deep") == 0)
        recurse(5000);
    else
        big_frame();
    return 0;
}
