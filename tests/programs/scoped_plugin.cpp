// For scoped_host.c. It keeps 300 bytes when it is loaded, and 15,000 when it is called.
#include <cstdlib>
#include <malloc.h>

static void *volatile kept;

extern "C" {
__attribute__((constructor)) void plugin_starts()
{
    kept = malloc(300);
}

// Returns a figure that tells allocators apart.
size_t plugin_keeps()
{
    void *aligned = nullptr;
    kept = calloc(10, 200);
    kept = malloc(10);
    kept = realloc(kept, 3000);
    kept = posix_memalign(&aligned, 64, 4000) == 0 ? aligned : nullptr;
    kept = new char[5000];
    kept = new char[77];
    delete[] static_cast<char *>(kept);
    kept = malloc(1000);
    return malloc_usable_size(kept);
}

void plugin_releases(void *block)
{
    free(block);
}
}
