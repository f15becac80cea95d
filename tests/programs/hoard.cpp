/* Allocates through inlined library code, so the right caller is known only from whole DWARF. */
#include <vector>

std::vector<long> *volatile kept;

__attribute__((noinline)) void hoard(int count)
{
    for (int i = 0; i < count; i++)
        kept = new std::vector<long>(125);
}

int main(int count, char **)
{
    hoard(100 * count);
    return kept == nullptr;
}
