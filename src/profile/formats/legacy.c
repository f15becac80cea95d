#include "profile/formats/legacy.h"

#include <math.h>

/* The frames that the producers of each kind of profile leave in it, and that pprof hides too. */
static const struct {
    const char *drop;
    const char *keep;
} elisions[] = {
    [ELIDE_PROFILER] = {"ProfileData::Add|(ProfileData|CpuProfiler)::prof_handler|"
                        "__pthread_sighandler|__restore",
                        ""},
    [ELIDE_ALLOCATOR] =
        {"(tc_)?(malloc|calloc|realloc|p?valloc|memalign|posix_memalign|c?free)|aligned_alloc|"
         "__posix_memalign|__libc_malloc|operator new(\\[\\])?|__builtin_(vec_)?(new|delete)|"
         "tcmalloc::.*|tc_(new|delete)(array)?|tc_new(array)?_nothrow|do_memalign|cpp_alloc|"
         "(::)?do_malloc(_no_errno|_pages)?|DoSampledAllocation|BaseArena::.*|"
         "MallocedMemBlock::MallocedMemBlock|malloc_zone_((m|c|v|re)alloc|memalign|free)|"
         "(_M_|(__gnu_cxx::new_allocator|__malloc_alloc_template|simple_alloc)::)?allocate|"
         "je_.*|prof_backtrace.*|(m|r)allocx|libjemalloc.*\\+0x.*|"
         "runtime\\..*|internal/runtime/.*",
         "runtime\\.(panic|reflectcall|call[0-9]*)"},
    [ELIDE_LOCKS] = {"(base::)?(RecordLock|SubmitMutex|SubmitSpinLock)ProfileData.*|"
                     "((base::)?Mutex::)?(AwaitCommon|(Reader)?Unlock).*|"
                     "((base::)?MutexLock::)?~MutexLock.*|(SpinLock::)?(Slow)?Unlock.*|"
                     "(SpinLockHolder::)?~SpinLockHolder.*",
                     ""},
};

bool legacy_scan_stack(struct legacy *legacy, struct text text, int adjustment)
{
    for (uint64_t address; scan_literal(&text, "0x") && scan_hex(&text, &address);)
        vector_push(&legacy->addresses, address + (uint64_t)(int64_t)adjustment);
    return scan_end(&text);
}

int64_t *legacy_add_sample(struct legacy *legacy)
{
    struct profile *profile = legacy->profile;
    uint32_t labels = profile_add_label_set(profile, legacy->labels.items, legacy->labels.count);
    int64_t *values = profile_add_sample(profile, NULL, 0, labels);
    vector_last(&profile->samples).first_frame = (uint32_t)legacy->stack_start;
    vector_last(&profile->samples).depth =
        (uint32_t)(legacy->addresses.count - legacy->stack_start);
    legacy->stack_start = legacy->addresses.count;
    legacy->labels.count = 0;
    return values;
}

void legacy_name_address(struct legacy *legacy, uint64_t address, struct text name,
                         struct text file, int64_t line)
{
    struct map_entry *entry = map_insert(&legacy->names, address);
    if (entry->number)
        return;
    string_id name_id = profile_intern_text(legacy->profile, name);
    struct function function = {.name = name_id,
                                .system_name = name_id,
                                .file = profile_intern_text(legacy->profile, file),
                                .start_line = 0};
    vector_push(
        &legacy->lines,
        {.function = builder_function(&legacy->builder, function), .line = line, .column = 0});
    entry->number = legacy->lines.count;
}

void legacy_label_size(struct legacy *legacy, int64_t bytes)
{
    vector_push(&legacy->labels,
                {.key = profile_intern(legacy->profile, "bytes"), .number = bytes});
}

int64_t legacy_multiply(struct legacy *legacy, int64_t a, int64_t b)
{
    int64_t product;
    legacy->overflowed |= __builtin_mul_overflow(a, b, &product);
    return product;
}

int64_t legacy_truncate(struct legacy *legacy, double value)
{
    bool fits = fabs(value) < 0x1p63;
    legacy->overflowed |= !fits;
    return fits ? (int64_t)value : 0;
}

void legacy_unsample(struct legacy *legacy, int64_t *count_and_size, int64_t rate)
{
    double count = (double)count_and_size[0];
    double size = (double)count_and_size[1];
    if (count == 0 || size == 0) {
        count_and_size[0] = count_and_size[1] = 0;
    } else if (rate > 1) {
        double scale = 1 / (1 - exp(-size / count / (double)rate));
        count_and_size[0] = legacy_truncate(legacy, count * scale);
        count_and_size[1] = legacy_truncate(legacy, size * scale);
    }
}

void legacy_drop_caller(struct legacy *legacy, struct sample *sample)
{
    uint64_t *stack = legacy->addresses.items + sample->first_frame++;
    stack[1] = stack[0];
    sample->depth--;
}

void legacy_drop_repeated_leaves(struct legacy *legacy)
{
    vector_each (sample, &legacy->profile->samples)
        if (sample->depth > 1 && legacy->addresses.items[sample->first_frame] ==
                                     legacy->addresses.items[sample->first_frame + 1] + 1)
            legacy_drop_caller(legacy, sample);
}

static uint32_t add_location(struct legacy *legacy, uint64_t address)
{
    const struct map_entry *name = map_find(&legacy->names, address);
    struct location location = {
        .address = address, .mapping = NO_MAPPING, .line_count = name != NULL};
    return profile_add_location(legacy->profile, location,
                                name ? &legacy->lines.items[name->number - 1] : NULL);
}

struct error *legacy_finish(struct legacy *legacy, struct text memory_map,
                            enum legacy_elision elision)
{
    struct profile *profile = legacy->profile;
    if (legacy->overflowed)
        return error_new("overflow: a value does not fit in 64 bits");
    if (legacy->addresses.count > PROFILE_MAX_FRAMES)
        return error_new("more frames than the limit of %d", PROFILE_MAX_FRAMES);
    map_each (entry, &legacy->unnamed_runtime)
        legacy_name_address(legacy, entry->key, TEXT(UNNAMED_RUNTIME_FRAME), TEXT(""), 0);
    CLEANUP(map_deinit) struct map locations = {0};
    vector_each (sample, &profile->samples) {
        size_t first = sample->first_frame;
        sample->first_frame = (uint32_t)profile->frames.count;
        for (size_t i = first; i < first + sample->depth; i++) {
            struct map_entry *entry = map_insert(&locations, legacy->addresses.items[i]);
            if (!entry->number)
                entry->number = add_location(legacy, entry->key) + 1;
            vector_push(&profile->frames, (uint32_t)entry->number - 1);
        }
    }
    legacy_read_memory_map(profile, memory_map);
    AUTO_FREE char *drop =
        format_string("%s%s", elisions[elision].drop,
                      legacy->unnamed_runtime.count ? "|" UNNAMED_RUNTIME_FRAME : "");
    profile->drop_frames = profile_intern(profile, drop);
    profile->keep_frames = profile_intern(profile, elisions[elision].keep);
    return NULL;
}

void legacy_deinit(struct legacy *legacy)
{
    builder_deinit(&legacy->builder);
    vector_free(&legacy->addresses);
    map_deinit(&legacy->names);
    map_deinit(&legacy->unnamed_runtime);
    vector_free(&legacy->lines);
    vector_free(&legacy->labels);
}
