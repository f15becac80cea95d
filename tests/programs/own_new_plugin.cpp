// A plugin whose operator new keeps a header before each block, which its other code relies on.
#include <cstdio>
#include <cstdlib>
#include <new>

static int own_calls;

void *operator new(std::size_t size)
{
    own_calls++;
    auto *header = static_cast<std::size_t *>(std::malloc(size + 16));
    if (header == nullptr)
        throw std::bad_alloc();
    header[1] = size;
    return header + 2;
}

void operator delete(void *block) noexcept
{
    if (block != nullptr)
        std::free(static_cast<std::size_t *>(block) - 2);
}

void operator delete(void *block, std::size_t /*size*/) noexcept
{
    operator delete(block);
}

char *volatile kept;

extern "C" void plug()
{
    kept = new char[7000]; // the C++ library's operator new[], which calls ours
    delete new int;
    std::printf("%d calls, %zu bytes\n", own_calls, reinterpret_cast<std::size_t *>(kept)[-1]);
}
