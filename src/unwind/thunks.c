#include "unwind/thunks.h"

#include <sys/uio.h>

#include "wire/calls.h"

/* Where the module's thunks are, or 0. */
static uint64_t find_thunks(const struct code_region *region, const struct map *addresses,
                            const struct snapshot *snapshot)
{
    const struct map_entry *known = addresses ? map_find(addresses, region->bias) : NULL;
    if (known)
        return known->number;
    const struct thunk_map *map = &region->module->thunks;
    uint64_t jump = region->bias + map->jump;
    uint8_t bytes[JUMP_SIZE];
    struct iovec to = {.iov_base = bytes, .iov_len = sizeof bytes};
    struct iovec from = {.iov_base = (void *)jump, .iov_len = sizeof bytes};
    return process_vm_readv(snapshot->pid, &to, 1, &from, 1, 0) == JUMP_SIZE
               ? decode_jump(bytes, jump) - map->target
               : 0;
}

static const struct thunk_step *find_step(const struct code_region *region,
                                          const struct map *addresses,
                                          const struct snapshot *snapshot)
{
    const struct thunk_map *map = &region->module->thunks;
    uint64_t thunks = map->steps.count ? find_thunks(region, addresses, snapshot) : 0;
    if (!thunks)
        return NULL;
    uint64_t offset = snapshot->registers.values[REGISTER_PC] - thunks;
    size_t after = vector_upper_bound(&map->steps, offset, offset);
    return after && map->steps.items[after - 1].offset == offset ? &map->steps.items[after - 1]
                                                                 : NULL;
}

bool thunks_leave(const struct address_space *space, const struct map *addresses,
                  struct snapshot *snapshot, const struct snapshot *mirror)
{
    struct registers *registers = &snapshot->registers;
    vector_each (region, &space->regions) {
        const struct thunk_step *step =
            region->module ? find_step(region, addresses, snapshot) : NULL;
        if (step) {
            registers->values[REGISTER_PC] = region->bias + step->origin;
            uint64_t link;
            if (HAS_LINK_REGISTER && step->pushed_bytes &&
                (snapshot_read(snapshot, registers->values[REGISTER_SP], &link) ||
                 snapshot_read(mirror, registers->values[REGISTER_SP], &link)))
                register_write(registers, REGISTER_LINK, link);
            registers->values[REGISTER_SP] += step->pushed_bytes;
            return true;
        }
    }
    return false;
}
