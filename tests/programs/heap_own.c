/* Has its own malloc. */
#include <stddef.h>

static _Alignas(16) char space[1 << 20];
static size_t taken;

void *malloc(size_t size)
{
    taken += (size + 15) / 16 * 16;
    return taken <= sizeof space ? space + taken - (size + 15) / 16 * 16 : NULL;
}

void free(void *block)
{
    (void)block;
}

int main(void)
{
    return 0;
}
