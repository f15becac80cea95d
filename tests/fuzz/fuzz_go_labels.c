/* A goroutine's labels, as a list and as a map. The input is the memory that they are read from. */
#include <unistd.h>

#include "capture/go/labels.h"
#include "fuzz.h"
#include "recording/goroutines.h"

/* A word with this bit is an offset in the input, and is made a pointer. Others point nowhere. */
#define IS_POINTER (UINT64_C(1) << 63)

static void read_as(bool is_list, const uint64_t *memory)
{
    static struct module program = {.path = "program"};
    CLEANUP(collector_deinit) struct collector collector;
    collector_init(&collector);
    const struct go_release release = {.has_list_of_labels = is_list};
    const struct go_process process = {.collector = &collector,
                                       .pid = getpid(),
                                       .code.executable = &program,
                                       .layout = &(struct go_runtime_layout){.release = &release}};
    CLEANUP(label_cache_deinit) struct label_cache cache = {0};
    struct text pairs = go_labels_read(&cache, &process, (uintptr_t)memory);
    size_t texts = 0;
    for (size_t i = 0; i < pairs.length; i++)
        texts += !pairs.start[i];
    REQUIRE(texts % 2 == 0 && texts / 2 <= MAX_GOROUTINE_LABELS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t count = size / sizeof(uint64_t) + 1;
    AUTO_FREE uint64_t *memory = must_calloc(count, sizeof *memory);
    memcpy(memory, data, size);
    for (size_t i = 0; i < count; i++)
        if (memory[i] & IS_POINTER)
            memory[i] = (uintptr_t)memory + (uint32_t)memory[i] % size;
    read_as(true, memory);
    read_as(false, memory);
    return 0;
}
