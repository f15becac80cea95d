#include "unwind/thunks.h"

#include <sys/uio.h>

#include "unwind/address_space.h"
#include "wire/calls.h"

static const struct thunk_step *find_step(const struct code_region *region, pid_t pid, uint64_t pc)
{
    const struct thunk_map *map = &region->module->thunks;
    uint64_t jump = region->bias + map->jump;
    uint8_t bytes[JUMP_SIZE];
    struct iovec to = {bytes, sizeof bytes};
    struct iovec from = {(void *)jump, sizeof bytes};
    if (!map->steps.count || process_vm_readv(pid, &to, 1, &from, 1, 0) != JUMP_SIZE)
        return NULL;
    uint64_t offset = pc - (decode_jump(bytes, jump) - map->target);
    size_t after = vector_upper_bound(&map->steps, offset, offset);
    return after && map->steps.items[after - 1].offset == offset ? &map->steps.items[after - 1]
                                                                 : NULL;
}

void thunks_leave(const struct address_space *space, pid_t pid, struct registers *registers)
{
    vector_each (region, &space->regions) {
        const struct thunk_step *step =
            region->module ? find_step(region, pid, registers->values[REGISTER_PC]) : NULL;
        if (step) {
            registers->values[REGISTER_PC] = region->bias + step->origin;
            registers->values[REGISTER_SP] += step->pushed_bytes;
            return;
        }
    }
}
