#include "runtime/core/sparse_array.h"

void sparse_array_map(void *_Atomic *slab, size_t size)
{
    void *mapped = machine_map_private(size);
    if (!mapped)
        return;
    SYSTEM_CALL(madvise, mapped, size, MADV_WIPEONFORK);
    if (!atomic_compare_exchange_strong(slab, &(void *){NULL}, mapped))
        SYSTEM_CALL(munmap, mapped, size);
}
