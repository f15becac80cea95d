#include "runtime/calls/system_code.h"

#include <stddef.h>

enum {
    MAX_RANGES = 4096
};

static volatile struct {
    uint64_t start;
    uint64_t size;
} ranges[MAX_RANGES];
static volatile size_t range_count;

void system_code_add(uint64_t start, uint64_t end)
{
    size_t free = 0;
    while (free < range_count && ranges[free].size)
        free++;
    if (free == MAX_RANGES)
        return;
    ranges[free].start = start;
    ranges[free].size = end - start;
    range_count += free == range_count;
}

void system_code_remove(uint64_t start)
{
    for (size_t i = 0; i < range_count; i++)
        if (ranges[i].start == start)
            ranges[i].size = 0;
}

void system_code_clear(void)
{
    range_count = 0;
}

bool system_code_holds(uint64_t address)
{
    for (size_t i = 0, count = range_count; i < count; i++)
        if (address - ranges[i].start < ranges[i].size)
            return true;
    return false;
}
