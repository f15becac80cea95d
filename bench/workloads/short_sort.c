/* About 30 ms, most of it inside libc. */
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 200000
};

static int compare(const void *left, const void *right)
{
    return (*(const long *)left > *(const long *)right) -
           (*(const long *)left < *(const long *)right);
}

int main(void)
{
    static long numbers[COUNT];
    for (int i = 0; i < COUNT; i++)
        numbers[i] = random();
    qsort(numbers, COUNT, sizeof *numbers, compare);
    printf("%ld\n", numbers[0]);
    return 0;
}
