#include "timeline/hot_functions.h"

#include "profile/formats/parse.h"
#include "profile/names.h"
#include "recording/chunk.h"

struct error *request_samples_init(struct request_samples *samples, struct text recording)
{
    struct profile *profile = &samples->profile;
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    *samples = (struct request_samples){0};
    TRY(profile_parse(
        profile, recording,
        &(struct parse_options){.shown_type = CPU_STREAM_NAME, .late_names.is_wanted = true},
        &said_before));
    profile_demangle(profile, DEMANGLE_SHORT, false);
    string_id key = profile_intern(profile, "request");
    vector_each (sample, &profile->samples) {
        struct label_list labels = profile_labels(profile, sample->label_set);
        vector_each (label, &labels) {
            if (label->key != key)
                continue;
            struct map_entry *entry = map_insert(&samples->by_request, (uint64_t)label->number);
            u32_vector *list = entry->pointer = entry->pointer ?: must_calloc(1, sizeof *list);
            vector_push(list, (uint32_t)(sample - profile->samples.items));
        }
    }
    return NULL;
}

/* Time in the kernel goes to the function that entered it, which says more. */
static string_id leaf_name(const struct profile *profile, const struct sample *sample)
{
    string_id name = 0;
    for (uint32_t depth = 0; depth < sample->depth; depth++) {
        const struct location *location =
            &profile->locations.items[sample_frames(profile, sample)[depth]];
        if (location->mapping != NO_MAPPING &&
            text_is(profile_text(profile, profile->mappings.items[location->mapping].file),
                    KERNEL_MODULE_PATH))
            continue;
        if (location->line_count)
            name = line_function(profile, location_lines(profile, location))->name;
        if (strcmp(profile_string(profile, name), FRAME_KERNEL) != 0)
            break;
    }
    return name;
}

static int hotter_first(const void *left, const void *right)
{
    const struct hot_function *a = left;
    const struct hot_function *b = right;
    return COMPARE(b->value, a->value) ?: strcmp(a->name, b->name);
}

struct hot_list request_samples_hottest(const struct request_samples *samples, uint64_t request,
                                        const char *type)
{
    const struct profile *profile = &samples->profile;
    const u32_vector *list = map_pointer(&samples->by_request, request);
    struct hot_list hottest = {0};
    size_t column;
    struct error *not_recorded = profile_find_sample_type(profile, type, &column);
    error_free(not_recorded);
    if (!list || not_recorded)
        return hottest;
    CLEANUP(map_deinit) struct map values = {0};
    vector_each (index, list) {
        const struct sample *sample = &profile->samples.items[*index];
        int64_t value = sample_values(profile, sample)[column];
        hottest.total += value;
        if (value)
            map_insert(&values, leaf_name(profile, sample))->number += (uint64_t)value;
    }
    AUTO_VECTOR VECTOR(struct hot_function) all = {0};
    map_each (entry, &values)
        vector_push(&all, {profile_string(profile, (string_id)entry->key), (int64_t)entry->number});
    vector_sort(&all, hotter_first);
    for (; hottest.count < LESSER(all.count, HOT_FUNCTION_COUNT); hottest.count++)
        hottest.items[hottest.count] = all.items[hottest.count];
    return hottest;
}

void request_samples_deinit(struct request_samples *samples)
{
    map_each (entry, &samples->by_request) {
        vector_free((u32_vector *)entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&samples->by_request);
    profile_deinit(&samples->profile);
}
