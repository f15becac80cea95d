#include "unwind/address_space.h"

static struct code_region retained(struct code_region region)
{
    if (region.module)
        module_retain(region.module);
    return region;
}

void address_space_insert(struct address_space *space, struct code_region region)
{
    if (region.start >= region.end)
        return;
    if (!space->executable && region.module)
        space->executable = module_retain(region.module);
    if (!space->python && region.module && region.module->python.minor) {
        space->python = module_retain(region.module);
        space->python_bias = region.bias;
    }

    size_t first = vector_upper_bound(&space->regions, end, region.start);
    size_t last = vector_upper_bound(&space->regions, start, region.end - 1);
    struct code_region *old = space->regions.items;
    struct code_region pieces[3];
    size_t count = 0;
    if (first < last && old[first].start < region.start) {
        pieces[count] = retained(old[first]);
        pieces[count++].end = region.start;
    }
    pieces[count++] = retained(region);
    if (first < last && old[last - 1].end > region.end) {
        pieces[count] = retained(old[last - 1]);
        pieces[count++].start = region.end;
    }
    for (size_t i = first; i < last; i++)
        module_release(old[i].module);

    size_t tail = space->regions.count - last;
    vector_reserve(&space->regions, count);
    struct code_region *regions = space->regions.items;
    memmove(regions + first + count, regions + last, tail * sizeof *regions);
    memcpy(regions + first, pieces, count * sizeof *regions);
    space->regions.count = first + count + tail;
}

void address_space_map(struct address_space *space, struct module *module, uint64_t start,
                       uint64_t end, uint64_t offset)
{
    uint64_t bias = start - offset;
    if (module && module->readable) {
        const struct elf_segment *code =
            elf_file_code_at_offset(&module->file, offset, end - start);
        if (code)
            bias -= code->start - code->file_offset;
        else
            module = NULL;
    }
    address_space_insert(
        space, (struct code_region){.start = start, .end = end, .bias = bias, .module = module});
}

void address_space_load(struct address_space *space, struct module *module, uint64_t bias)
{
    vector_each (segment, &module->file.segments)
        if (segment->executable)
            address_space_insert(space, (struct code_region){.start = bias + segment->start,
                                                             .end = bias + segment->end,
                                                             .bias = bias,
                                                             .module = module});
}

void address_space_unload(struct address_space *space, uint64_t bias)
{
    size_t kept = 0;
    vector_each (region, &space->regions) {
        if (region->bias == bias)
            module_release(region->module);
        else
            space->regions.items[kept++] = *region;
    }
    space->regions.count = kept;
    if (space->python_bias == bias)
        module_release(TAKE(space->python));
}

void address_space_copy(struct address_space *copy, const struct address_space *space)
{
    address_space_deinit(copy);
    vector_each (region, &space->regions)
        vector_push(&copy->regions, retained(*region));
    copy->executable = space->executable ? module_retain(space->executable) : NULL;
    copy->python = module_retain(space->python);
    copy->python_bias = space->python_bias;
}

void address_space_copy_range(struct address_space *copy, const struct address_space *space,
                              uint64_t start, uint64_t end)
{
    for (size_t i = vector_upper_bound(&space->regions, end, start);
         i < space->regions.count && space->regions.items[i].start < end; i++) {
        struct code_region region = space->regions.items[i];
        region.start = GREATER(region.start, start);
        region.end = LESSER(region.end, end);
        address_space_insert(copy, region);
    }
}

struct code_frame address_space_find_variable(const struct address_space *space, uint64_t address)
{
    vector_each (region, &space->regions) {
        if (!region->module || !region->module->readable)
            continue;
        vector_each (segment, &region->module->file.segments)
            if (segment->writable && address - region->bias >= segment->start &&
                address - region->bias < segment->memory_end)
                return (struct code_frame){.module = region->module,
                                           .address = address - region->bias};
    }
    return (struct code_frame){0};
}

struct python_runtime address_space_python(const struct address_space *space)
{
    struct python_runtime runtime =
        space->python ? space->python->python.runtime : (struct python_runtime){0};
    runtime.address += runtime.address ? space->python_bias : 0;
    return runtime;
}

uint64_t address_space_program_bias(const struct address_space *space)
{
    vector_each (region, &space->regions)
        if (region->module == space->executable)
            return region->bias;
    return 0;
}

void address_space_deinit(struct address_space *space)
{
    vector_each (region, &space->regions)
        module_release(region->module);
    vector_free(&space->regions);
    module_release(TAKE(space->executable));
    module_release(TAKE(space->python));
}
