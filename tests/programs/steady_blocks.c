/* Asks for 6,000 bytes in three blocks a thousand times, and keeps one of 500. */
#include <stdlib.h>

static void *volatile block;

int main(void)
{
    for (int i = 0; i < 1000; i++) {
        block = malloc(1000);
        block = realloc(block, 2000);
        free(block);
        block = calloc(3, 1000);
        free(block);
    }
    block = malloc(500);
    return 0;
}
