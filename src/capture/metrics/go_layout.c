#include "capture/metrics/go_layout.h"

#include "symbols/debug_file.h"
#include "symbols/dwarf_data.h"
#include "symbols/dwarf_file.h"

enum variable {
    MEMSTATS,
    START_TIME,
    SCHEDULER,
    GOROUTINES_MADE,
    PROCESSORS,
    CLASS_SIZES,
    CLASS_SIZES_BEFORE_1_25,
    VARIABLES
};

static const char *const variable_names[VARIABLES] = {
    "runtime.memstats",     "runtime.runtimeInitTime",
    "runtime.sched",        "runtime.allglen",
    "runtime.allp",         "internal/runtime/gc.SizeClassToSize",
    "runtime.class_to_size"};

struct layout_search {
    const char *missing; /* the first thing that was not as expected */
};

static uint64_t expect(struct layout_search *search, struct dwarf_place whole, const char *path,
                       uint64_t size)
{
    struct dwarf_place member = dwarf_member(whole, path);
    if ((member.size != size || !size) && !search->missing)
        search->missing = *path ? path : "a variable";
    return member.address;
}

static void find_heap(struct go_statistics_layout *layout, struct layout_search *search,
                      struct dwarf_place memstats)
{
    layout->memstats = memstats.address;
    layout->memstats_size = memstats.size;
    memstats.address = 0;
    struct dwarf_place generation = dwarf_element(dwarf_member(memstats, "heapStats.stats"));
    layout->generation_size = generation.size;
    layout->generations =
        expect(search, memstats, "heapStats.stats", GO_GENERATIONS * generation.size);
    layout->current_generation = expect(search, memstats, "heapStats.gen", 4);
    layout->collections = expect(search, memstats, "numgc", 4);
    layout->paused_ns = expect(search, memstats, "pause_total_ns", 8);
    layout->pauses = expect(search, memstats, "pause_ns", GO_PAUSES * sizeof(uint64_t));
    layout->tiny_count = expect(search, generation, "tinyAllocCount", 8);
    uint64_t counts_size = layout->class_count * sizeof(uint64_t);
    layout->allocated = (struct go_side){
        .large_bytes = expect(search, generation, "largeAlloc", 8),
        .large_count = expect(search, generation, "largeAllocCount", 8),
        .small_counts = expect(search, generation, "smallAllocCount", counts_size)};
    layout->freed =
        (struct go_side){.large_bytes = expect(search, generation, "largeFree", 8),
                         .large_count = expect(search, generation, "largeFreeCount", 8),
                         .small_counts = expect(search, generation, "smallFreeCount", counts_size)};
}

static void find_goroutines(struct go_statistics_layout *layout, struct layout_search *search,
                            const struct dwarf_place *places)
{
    struct dwarf_place scheduler = places[SCHEDULER];
    struct dwarf_place processor =
        dwarf_element(dwarf_element(dwarf_member(places[PROCESSORS], "array")));
    layout->goroutines_made = expect(search, places[GOROUTINES_MADE], "", 8);
    layout->processors = expect(search, places[PROCESSORS], "array", 8);
    layout->not_counted[0] = expect(search, scheduler, "ngsys", 4);
    /* Since Go 1.25, each list knows its own length. */
    if (dwarf_member(scheduler, "gFree.n").size) {
        layout->not_counted[1] = expect(search, scheduler, "gFree.n", 4);
        layout->spare_in_processor = expect(search, processor, "gFree.n", 4);
    } else {
        layout->not_counted[1] = expect(search, scheduler, "gFree.stack.size", 4);
        layout->not_counted[2] = expect(search, scheduler, "gFree.noStack.size", 4);
        layout->spare_in_processor = expect(search, processor, "gFree.size", 4);
    }
}

static struct error *read_from(struct go_statistics_layout *layout, const struct elf_file *file,
                               Dwarf *dwarf)
{
    struct dwarf_place places[VARIABLES];
    dwarf_find_variables(dwarf, variable_names, places, VARIABLES);
    if (!places[MEMSTATS].size)
        return error_new("its DWARF leaves out the runtime, as after -ldflags=-w");
    struct dwarf_place sizes =
        places[places[CLASS_SIZES].size ? CLASS_SIZES : CLASS_SIZES_BEFORE_1_25];
    struct cursor stored = elf_file_at(file, sizes.address);
    *layout = (struct go_statistics_layout){
        .entry = file->header.e_entry,
        .class_count = LESSER(sizes.size / sizeof(uint16_t), MAX_GO_SIZE_CLASSES)};
    for (size_t i = 0; i < layout->class_count; i++)
        layout->class_sizes[i] = cursor_u16(&stored);
    struct layout_search search = {
        .missing = stored.failed || dwarf_element(sizes).size != sizeof(uint16_t)
                       ? "the size classes"
                   : places[MEMSTATS].size > MAX_GO_STATISTICS_SIZE ? "memstats"
                                                                    : NULL};
    layout->start_time = expect(&search, places[START_TIME], "", 8);
    find_heap(layout, &search, places[MEMSTATS]);
    find_goroutines(layout, &search, places);
    return search.missing
               ? error_new("its runtime differs from those that dwell knows, in %s", search.missing)
               : NULL;
}

struct error *go_statistics_layout_read(struct go_statistics_layout *layout,
                                        const struct elf_file *file, const char *path)
{
    CLEANUP(elf_file_deinit) struct elf_file debug = {.descriptor = -1};
    const struct elf_file *source = has_dwarf(file) ? file : &debug;
    if (source == &debug && !(debug_file_open(&debug, file, path) && has_dwarf(&debug)))
        return error_new("it has no DWARF, as after `go run`, strip or -ldflags=-w");
    CLEANUP(dwarf_file_deinit) struct dwarf_file dwarf;
    TRY(error_wrap(dwarf_file_init(&dwarf, source), "its DWARF cannot be read"));
    return read_from(layout, file, dwarf.dwarf);
}
