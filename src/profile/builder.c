#include "profile/builder.h"

enum {
    PAGE = 4096
};

struct mapping_key {
    uint64_t pages;
    uint64_t file_offset;
    uint64_t binary;
};

static struct mapping_key key_of(const struct mapping *mapping)
{
    return (struct mapping_key){.pages = (mapping->limit - mapping->start + PAGE - 1) / PAGE,
                                .file_offset = mapping->file_offset,
                                .binary = mapping->build_id ? mapping->build_id : mapping->file};
}

uint32_t builder_mapping(struct profile_builder *builder, struct mapping mapping)
{
    struct profile *profile = builder->profile;
    struct mapping_key key = key_of(&mapping);
    uint64_t hash = hash_bytes(&key, sizeof key);
    id_index_each (candidate, &builder->mappings, hash) {
        struct mapping_key known = key_of(&profile->mappings.items[candidate.id]);
        if (memcmp(&known, &key, sizeof key) == 0)
            return candidate.id;
    }
    mapping.source_id = 0;
    id_index_add(&builder->mappings, hash, profile->mappings.count);
    vector_push(&profile->mappings, mapping);
    return (uint32_t)profile->mappings.count - 1;
}

uint32_t builder_function(struct profile_builder *builder, struct function function)
{
    struct profile *profile = builder->profile;
    uint64_t hash = hash_pair((uint64_t)function.name << 32 | function.system_name,
                              ((uint64_t)function.file << 32) + (uint64_t)function.start_line);
    id_index_each (candidate, &builder->functions, hash) {
        const struct function *known = &profile->functions.items[candidate.id];
        if (known->name == function.name && known->system_name == function.system_name &&
            known->file == function.file && known->start_line == function.start_line)
            return candidate.id;
    }
    id_index_add(&builder->functions, hash, profile->functions.count);
    vector_push(&profile->functions, function);
    return (uint32_t)profile->functions.count - 1;
}

static bool is_same_location(const struct profile *profile, const struct location *known,
                             const struct location *location, const struct line *lines)
{
    if (known->address != location->address || known->mapping != location->mapping ||
        known->line_count != location->line_count || known->is_folded != location->is_folded)
        return false;
    const struct line *known_lines = location_lines(profile, known);
    for (uint32_t i = 0; i < known->line_count; i++)
        if (known_lines[i].function != lines[i].function || known_lines[i].line != lines[i].line ||
            known_lines[i].column != lines[i].column)
            return false;
    return true;
}

static uint32_t find_or_add_location(struct profile_builder *builder, struct location location,
                                     const struct line *lines)
{
    struct profile *profile = builder->profile;
    uint64_t hash = hash_pair(location.address, location.mapping);
    for (uint32_t i = 0; i < location.line_count; i++)
        hash = hash_pair(hash + lines[i].function,
                         (uint64_t)lines[i].line + ((uint64_t)lines[i].column << 32));
    id_index_each (candidate, &builder->locations, hash)
        if (is_same_location(profile, &profile->locations.items[candidate.id], &location, lines))
            return candidate.id;
    location.source_id = 0;
    id_index_add(&builder->locations, hash, profile->locations.count);
    return profile_add_location(profile, location, lines);
}

uint32_t builder_location(struct profile_builder *builder, struct location location,
                          const struct line *lines)
{
    const struct profile *profile = builder->profile;
    uint32_t index = builder->likely_location;
    if (index >= builder->locations.count ||
        !is_same_location(profile, &profile->locations.items[index], &location, lines))
        index = find_or_add_location(builder, location, lines);
    builder->likely_location = index + 1;
    return index;
}

static bool is_same_sample(const struct profile *profile, uint32_t index, const uint32_t *frames,
                           size_t depth, uint32_t label_set)
{
    const struct sample *known = &profile->samples.items[index];
    return known->depth == depth && known->label_set == label_set &&
           (!depth || memcmp(sample_frames(profile, known), frames, depth * sizeof *frames) == 0);
}

static uint32_t find_or_add_sample(struct profile_builder *builder, const uint32_t *frames,
                                   size_t depth, uint32_t label_set)
{
    struct profile *profile = builder->profile;
    uint64_t hash = hash_bytes(frames, depth * sizeof *frames) + hash_u64(label_set);
    id_index_each (candidate, &builder->samples, hash)
        if (is_same_sample(profile, candidate.id, frames, depth, label_set))
            return candidate.id;
    id_index_add(&builder->samples, hash, profile->samples.count);
    profile_add_sample(profile, frames, depth, label_set);
    return (uint32_t)profile->samples.count - 1;
}

int64_t *builder_sample(struct profile_builder *builder, const uint32_t *frames, size_t depth,
                        uint32_t label_set)
{
    const struct profile *profile = builder->profile;
    uint32_t index = builder->likely_sample;
    if (index >= profile->samples.count ||
        !is_same_sample(profile, index, frames, depth, label_set))
        index = find_or_add_sample(builder, frames, depth, label_set);
    builder->likely_sample = index + 1;
    return sample_values(profile, &profile->samples.items[index]);
}

void builder_deinit(struct profile_builder *builder)
{
    id_index_deinit(&builder->mappings);
    id_index_deinit(&builder->functions);
    id_index_deinit(&builder->locations);
    id_index_deinit(&builder->samples);
}
