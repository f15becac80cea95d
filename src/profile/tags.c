#include "profile/tags.h"

#include "base/buffer.h"
#include "base/regex.h"
#include "base/scan.h"
#include "profile/builder.h"
#include "profile/units.h"

void profile_tag_units(const struct profile *profile, struct map *units, struct warnings *warnings)
{
    vector_each (label, &profile->labels) {
        if (label->text)
            continue;
        struct map_entry *entry = map_insert(units, label->key);
        const char *unit = profile_string(profile, label->unit);
        if (label->unit && !entry->pointer)
            entry->pointer = (void *)unit;
        else if (label->unit && entry->pointer != unit)
            warnings_add(warnings, "the tag %s has values in %s, which are shown as if in %s",
                         profile_string(profile, label->key), unit, (const char *)entry->pointer);
    }
    map_each (entry, units) {
        const char *key = profile_string(profile, (string_id)entry->key);
        if (!entry->pointer)
            entry->pointer =
                (void *)(strcmp(key, "alignment") == 0 || strcmp(key, "request") == 0 ? "bytes"
                                                                                      : key);
    }
}

/* Gives each sample what `edit` makes of its labels. */
static void edit_labels(struct profile *profile, void (*edit)(void *context, label_vector *),
                        void *context)
{
    AUTO_VECTOR u32_vector edited = {0};
    AUTO_VECTOR label_vector labels = {0};
    for (uint32_t set = 0, count = (uint32_t)profile->label_sets.count; set < count; set++) {
        struct label_list old = profile_labels(profile, set);
        labels.count = 0;
        vector_append(&labels, old.items, old.count);
        edit(context, &labels);
        vector_push(&edited, profile_add_label_set(profile, labels.items, labels.count));
    }
    vector_each (sample, &profile->samples)
        sample->label_set = vector_at(&edited, sample->label_set);
}

static void set_label(void *context, label_vector *labels)
{
    const struct label *added = context;
    vector_each (label, labels)
        if (label->key == added->key && label->text == added->text)
            return;
    vector_push(labels, *added);
}

void profile_add_tag(struct profile *profile, const char *key, const char *text)
{
    edit_labels(profile, set_label,
                &(struct label){.key = profile_intern(profile, key),
                                .text = profile_intern(profile, text)});
}

struct key_filter {
    const struct profile *profile;
    struct regex *regex;
    bool keep_matching;
    bool matched;
};

static void filter_keys(void *context, label_vector *labels)
{
    struct key_filter *filter = context;
    size_t kept = 0;
    vector_each (label, labels) {
        bool matches = regex_matches_id(filter->regex, &filter->profile->strings, label->key);
        filter->matched |= matches;
        if (matches == filter->keep_matching)
            labels->items[kept++] = *label;
    }
    labels->count = kept;
}

struct error *profile_filter_tags(struct profile *profile, const char *pattern, bool keep_matching,
                                  struct warnings *warnings)
{
    AUTO_REGEX struct regex *regex = NULL;
    TRY(regex_create(pattern, &regex));
    if (!regex)
        return NULL;
    struct key_filter filter = {
        .profile = profile, .regex = regex, .keep_matching = keep_matching, .matched = false};
    edit_labels(profile, filter_keys, &filter);
    if (!filter.matched)
        warn_of_no_match(warnings, keep_matching ? "tagshow" : "taghide");
    return regex_check(regex);
}

static uint32_t tag_frame(struct profile_builder *builder, uint32_t set, struct text key,
                          const char *unit, bool *matched)
{
    struct profile *profile = builder->profile;
    string_id key_id = profile_intern_text(profile, key);
    AUTO_BUFFER struct buffer name = {0};
    struct label_list labels = profile_labels(profile, set);
    vector_each (label, &labels)
        if (label->key == key_id)
            buffer_printf(&name, "%s%s", name.count ? "," : "",
                          label->text
                              ? profile_string(profile, label->text)
                              : format_value(label->number, profile_string(profile, label->unit),
                                             label->unit ? unit : "")
                                    .text);
    *matched |= name.count > 0;
    struct function function = {.name = profile_intern_text(profile, buffer_text(&name)),
                                .file = key_id};
    return builder_location(builder, (struct location){.mapping = NO_MAPPING, .line_count = 1},
                            &(struct line){.function = builder_function(builder, function)});
}

void profile_add_tag_frames(struct profile *profile, const char *keys, bool at_root,
                            const char *unit, struct warnings *warnings)
{
    /* The first key is nearest the root, and frames are listed from the leaf. */
    AUTO_VECTOR VECTOR(struct text) key_list = {0};
    struct text rest = text_of(keys ? keys : "");
    for (struct text key; rest.length;) {
        if (!text_split_last(rest, ',', &rest, &key))
            key = rest, rest.length = 0;
        if (key.length)
            vector_push(&key_list, key);
    }
    if (!key_list.count)
        return;

    AUTO_BUILDER struct profile_builder builder = {profile};
    CLEANUP(map_deinit)
    struct map starts = {0}; /* a label set to where its frames are in `added` */
    AUTO_VECTOR u32_vector added = {0};
    AUTO_VECTOR __auto_type old = profile->frames;
    memset(&profile->frames, 0, sizeof profile->frames);
    vector_reserve(&profile->frames, old.count + profile->samples.count * key_list.count);
    bool matched = false;
    vector_each (sample, &profile->samples) {
        if (!map_find(&starts, sample->label_set)) {
            map_insert(&starts, sample->label_set)->number = added.count;
            vector_each (key, &key_list)
                vector_push(&added, tag_frame(&builder, sample->label_set, *key, unit, &matched));
        }
        const uint32_t *tags = &vector_at(&added, map_insert(&starts, sample->label_set)->number);
        size_t first = profile->frames.count;
        vector_append(&profile->frames, tags, at_root ? 0 : key_list.count);
        vector_append(&profile->frames, old.items + sample->first_frame, sample->depth);
        vector_append(&profile->frames, tags, at_root ? key_list.count : 0);
        *sample = (struct sample){.first_frame = (uint32_t)first,
                                  .depth = (uint32_t)(profile->frames.count - first),
                                  .label_set = sample->label_set};
    }
    if (!matched)
        warn_of_no_match(warnings, at_root ? "tagroot" : "tagleaf");
}

const struct label *profile_find_tag(const struct profile *profile, uint32_t label_set,
                                     string_id key)
{
    struct label_list labels = profile_labels(profile, label_set);
    vector_each (label, &labels)
        if (label->key == key)
            return label;
    return NULL;
}

uint32_t profile_extend_label_set(struct profile *profile, uint32_t label_set, struct label label)
{
    AUTO_VECTOR label_vector labels = {0};
    struct label_list known = profile_labels(profile, label_set);
    vector_append(&labels, known.items, known.count);
    vector_push(&labels, label);
    return profile_add_label_set(profile, labels.items, labels.count);
}
