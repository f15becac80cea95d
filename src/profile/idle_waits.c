#include "profile/idle_waits.h"

#include "base/regex.h"
#include "profile/frame_classes.h"
#include "profile/tags.h"
#include "recording/goroutines.h"
#include "symbols/demangle.h"

enum {
    /* A wait with less than one part in this many of a thread's is not where the thread lives. */
    HOME_SHARE = 100,
    SMALLEST_POOL = 3,
    /* With less than one part in this many of the recording's time left, the idle are the story. */
    NOTABLE_SHARE = 100,
    RUNQUEUE_DISCOUNT = 10,
};

/* Not "block", "clock" or "Unlock". */
static const char lock_names[] = "(?<![A-Za-z])lock|Lock";
/* What a goroutine waits for below these keeps a client waiting, however many do the same. */
static const char serving_names[] = "\\.ServeHTTP$|grpc\\.\\(\\*Server\\)\\.handleStream$";

struct candidate {
    uint32_t sample;
    uint32_t depth; /* of the innermost frame that is the user's */
    uint64_t thread;
    uint64_t group;
    bool is_crowd; /* of goroutines, which share the sample */
    /* A goroutine's read is idle only in a library's own loop, as between a client's requests. */
    bool needs_no_user_code;
};

typedef VECTOR(struct candidate) candidate_vector;

struct keys {
    string_id wait, call, on, span, request, pid, tid, thread, idle, goroutine, creator;
};

static struct keys intern_keys(struct profile *profile)
{
    struct keys keys;
    keys.wait = profile_intern(profile, TAG_WAIT);
    keys.call = profile_intern(profile, TAG_CALL);
    keys.on = profile_intern(profile, TAG_ON);
    keys.span = profile_intern(profile, "span");
    keys.request = profile_intern(profile, "request");
    keys.pid = profile_intern(profile, "pid");
    keys.tid = profile_intern(profile, "tid");
    keys.thread = profile_intern(profile, "thread");
    keys.idle = profile_intern(profile, TAG_IDLE);
    keys.goroutine = profile_intern(profile, TAG_GOROUTINE);
    keys.creator = profile_intern(profile, TAG_CREATED_BY);
    return keys;
}

/* Zeroed if the sample has none. */
static struct label tag_of(const struct profile *profile, const struct sample *sample,
                           string_id key)
{
    const struct label *label = profile_find_tag(profile, sample->label_set, key);
    return label ? *label : (struct label){0};
}

static const char *text_of_tag(const struct profile *profile, const struct sample *sample,
                               string_id key)
{
    return profile_string(profile, tag_of(profile, sample, key).text);
}

static enum wait_kind kind_of(const struct profile *profile, const struct sample *sample,
                              const struct keys *keys)
{
    return wait_kind_uncut(wait_kind_named(text_of_tag(profile, sample, keys->wait)),
                           text_of_tag(profile, sample, keys->on));
}

/* A goroutine that is parked has no thread. */
static bool is_parked(const struct profile *profile, const struct sample *sample,
                      const struct keys *keys)
{
    return !tag_of(profile, sample, keys->tid).key;
}

static bool may_be_for_work(const struct profile *profile, const struct sample *sample,
                            const struct keys *keys)
{
    if (!tag_of(profile, sample, keys->wait).key || tag_of(profile, sample, keys->span).key ||
        tag_of(profile, sample, keys->request).key)
        return false;
    enum wait_kind kind = kind_of(profile, sample, keys);
    /* Where a C server polls its connections, Go has a goroutine that reads each. */
    return (kind == WAIT_NETWORK && is_parked(profile, sample, keys)) ||
           wait_may_be_for_work(kind, text_of_tag(profile, sample, keys->call),
                                text_of_tag(profile, sample, keys->on));
}

/* For each location, whether it serves a request, or is the user's and named for a lock. To free.
 */
static bool *mark_busy(const struct profile *profile, const struct frame_classes *classes)
{
    AUTO_REGEX struct regex *lock_name = regex_create_fixed(lock_names);
    AUTO_REGEX struct regex *serving_name = regex_create_fixed(serving_names);
    bool *marks = must_calloc(profile->locations.count, sizeof *marks);
    vector_each (location, &profile->locations) {
        if (location->mapping == NO_MAPPING || classes->of_mappings[location->mapping])
            continue;
        for (uint32_t i = 0; i < location->line_count; i++) {
            uint32_t function = location_lines(profile, location)[i].function;
            const char *symbol = profile_string(profile, profile->functions.items[function].name);
            marks[location - profile->locations.items] |=
                regex_matches(serving_name, text_of(symbol));
            if (classes->of_functions[function] || !strstr(symbol, "ock"))
                continue;
            AUTO_FREE char *readable = demangle(symbol, DEMANGLE_SHORT);
            marks[location - profile->locations.items] |=
                regex_matches(lock_name, text_of(readable ?: symbol));
        }
    }
    return marks;
}

static bool is_at_work(const struct profile *profile, const struct sample *sample,
                       const bool *is_busy_location)
{
    for (uint32_t i = 0; i < sample->depth; i++)
        if (is_busy_location[sample_frames(profile, sample)[i]])
            return true;
    return false;
}

/* gRPC and HTTP/2 libraries are not the standard library's, but have such loops too. */
static bool is_in_reading_loop(const struct profile *profile, const struct sample *sample,
                               struct frame_position position)
{
    const struct location *location =
        &profile->locations.items[sample_frames(profile, sample)[position.frame]];
    const struct function *function =
        line_function(profile, location_lines(profile, location) + position.line);
    return HAS_PREFIX(profile_string(profile, function->name), "golang.org/x/net/",
                      "google.golang.org/grpc/");
}

static void find_candidates(const struct profile *profile, const struct keys *keys,
                            candidate_vector *candidates)
{
    vector_each (sample, &profile->samples) {
        if (!may_be_for_work(profile, sample, keys))
            continue;
        uint64_t pid = (uint64_t)tag_of(profile, sample, keys->pid).number;
        uint64_t tid = (uint64_t)tag_of(profile, sample, keys->tid).number;
        uint64_t goroutine = (uint64_t)tag_of(profile, sample, keys->goroutine).number;
        uint32_t index = (uint32_t)(sample - profile->samples.items);
        struct candidate candidate = {
            .sample = index,
            .thread = hash_pair(pid, tid),
            .group = hash_pair(pid, pid == tid ? UINT64_MAX
                                               : tag_of(profile, sample, keys->thread).text)};
        if (goroutine || !tid) {
            candidate.is_crowd = !goroutine;
            candidate.thread = hash_pair(~pid, goroutine ?: ~(uint64_t)index);
            candidate.group = hash_pair(~pid, tag_of(profile, sample, keys->creator).text);
        }
        candidate.needs_no_user_code =
            !tid && kind_of(profile, sample, keys) == WAIT_NETWORK &&
            !starts_with(text_of_tag(profile, sample, keys->on), ON_LISTENER);
        vector_push(candidates, candidate);
    }
    if (!candidates->count)
        return;
    CLEANUP(frame_classes_deinit) struct frame_classes classes;
    frame_classes_init_for_waits(&classes, profile);
    AUTO_FREE bool *is_busy_location = mark_busy(profile, &classes);
    size_t kept = 0;
    vector_each (candidate, candidates) {
        const struct sample *sample = &profile->samples.items[candidate->sample];
        struct frame_position own;
        bool has_own = frame_classes_find(&classes, profile, sample, FRAME_OF_USER, &own);
        candidate->depth = has_own ? sample->depth - own.frame : 0;
        if (!is_at_work(profile, sample, is_busy_location) &&
            !(candidate->needs_no_user_code && has_own &&
              !is_in_reading_loop(profile, sample, own)))
            candidates->items[kept++] = *candidate;
    }
    candidates->count = kept;
}

/* Each value is one more than the least depth. */
static void lower(struct map *depths, uint64_t key, uint32_t depth)
{
    struct map_entry *entry = map_insert(depths, key);
    entry->number = entry->number ? LESSER(entry->number, depth + 1U) : depth + 1U;
}

void profile_tag_idle_waits(struct profile *profile, size_t type)
{
    const struct keys keys = intern_keys(profile);
    AUTO_VECTOR candidate_vector candidates = {0};
    find_candidates(profile, &keys, &candidates);

    CLEANUP(map_deinit) struct map sums = {0}; /* by thread, and by thread and depth */
    vector_each (candidate, &candidates) {
        uint64_t value =
            (uint64_t)sample_values(profile, &profile->samples.items[candidate->sample])[type];
        map_insert(&sums, candidate->thread)->number += value;
        map_insert(&sums, hash_pair(candidate->thread, candidate->depth))->number += value;
    }
    CLEANUP(map_deinit) struct map homes = {0}; /* by thread, and by group */
    vector_each (candidate, &candidates) {
        uint64_t whole = map_insert(&sums, candidate->thread)->number;
        if (map_insert(&sums, hash_pair(candidate->thread, candidate->depth))->number <
            whole / HOME_SHARE)
            continue;
        lower(&homes, candidate->thread, candidate->depth);
        lower(&homes, ~candidate->group, candidate->depth);
    }
    CLEANUP(map_deinit) struct map residents = {0}; /* by group and depth */
    CLEANUP(map_deinit) struct map counted = {0};
    vector_each (candidate, &candidates)
        if (map_insert(&homes, candidate->thread)->number == candidate->depth + 1U &&
            !map_insert(&counted, candidate->thread)->number++)
            map_insert(&residents, hash_pair(candidate->group, candidate->depth))->number +=
                candidate->is_crowd ? SMALLEST_POOL : 1;

    struct label idle = {.key = keys.idle, .text = profile_intern(profile, "true")};
    vector_each (candidate, &candidates) {
        struct sample *sample = &profile->samples.items[candidate->sample];
        if (candidate->depth < map_insert(&homes, candidate->thread)->number &&
            (candidate->depth < map_insert(&homes, ~candidate->group)->number ||
             map_insert(&residents, hash_pair(candidate->group, candidate->depth))->number >=
                 SMALLEST_POOL))
            sample->label_set = profile_extend_label_set(profile, sample->label_set, idle);
    }
}

int64_t notable_part(enum wait_kind kind, int64_t ns)
{
    return kind == WAIT_RUNQUEUE ? ns / RUNQUEUE_DISCOUNT : ns;
}

bool idle_would_bury(int64_t rest_ns, int64_t duration_ns)
{
    return rest_ns > duration_ns / NOTABLE_SHARE;
}

static bool is_type(const struct profile *profile, size_t type, const char *name)
{
    return text_is(profile_text(profile, profile->sample_types.items[type].type), name);
}

/* Other profilers have a type `wall` too, but not these tags. */
static bool has_wait_tags(const struct profile *profile)
{
    vector_each (label, &profile->labels)
        if (text_is(profile_text(profile, label->key), TAG_WAIT))
            return true;
    return false;
}

bool profile_type_counts_waits(const struct profile *profile, size_t type)
{
    return (is_type(profile, type, WAIT_STREAM_NAME) ||
            is_type(profile, type, WALL_SAMPLE_TYPE.name)) &&
           has_wait_tags(profile);
}

static bool is_busy(void *keys, struct profile *profile, struct sample *sample)
{
    return !tag_of(profile, sample, ((const struct keys *)keys)->idle).key;
}

struct idle_sum profile_leave_out_idle(struct profile *profile, size_t type)
{
    if (!profile_type_counts_waits(profile, type))
        return (struct idle_sum){0};
    struct keys keys = intern_keys(profile);
    CLEANUP(map_deinit) struct map threads = {0};
    int64_t idle = 0, rest = 0;
    vector_each (sample, &profile->samples) {
        int64_t value = llabs(sample_values(profile, sample)[type]);
        enum wait_kind kind = wait_kind_named(text_of_tag(profile, sample, keys.wait));
        if (is_busy(&keys, profile, sample)) {
            rest += notable_part(kind, value);
        } else if (value) {
            idle += value;
            map_insert(&threads, (uint64_t)tag_of(profile, sample, keys.tid).number);
        }
    }
    if (!idle_would_bury(rest, profile->duration_ns))
        return (struct idle_sum){0};
    profile_keep_samples(profile, is_busy, &keys);
    return (struct idle_sum){
        .value = idle, .threads = threads.count, .has_goroutines = map_find(&threads, 0)};
}

struct parting {
    size_t shown;
    size_t wait;
    bool shows_waits;
};

static bool belongs(void *context, struct profile *profile, struct sample *sample)
{
    const struct parting *parting = context;
    const int64_t *values = sample_values(profile, sample);
    return values[parting->shown] || (!parting->shows_waits && !values[parting->wait]);
}

void profile_part_waits_from_rest(struct profile *profile, size_t type)
{
    for (size_t wait = 0; wait < profile->sample_types.count; wait++)
        if (is_type(profile, wait, WAIT_STREAM_NAME) && has_wait_tags(profile))
            profile_keep_samples(
                profile, belongs,
                &(struct parting){.shown = type,
                                  .wait = wait,
                                  .shows_waits = profile_type_counts_waits(profile, type)});
}

void idle_sum_describe(struct idle_sum sum, struct buffer *out)
{
    if (sum.has_goroutines)
        buffer_add_string(out, sum.threads > 1 ? "idle goroutines and threads" : "idle goroutines");
    else
        buffer_printf(out, "%zu idle thread(s)", sum.threads);
}
