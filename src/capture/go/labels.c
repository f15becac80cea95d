#include "capture/go/labels.h"

#include "recording/goroutines.h"
#include "recording/waits.h"

enum {
    LONGEST_TEXT = 256,
    MAX_READ_LABELS = 256,
    MAX_CACHED_SETS = 4096,

    /* Until Go 1.23 a set is a map[string]string. These describe runtime.hmap. */
    BUCKET_CELLS = 8,
    LOWEST_LIVE_HASH = 5,
    MAX_BUCKET_BITS = 6,
    MAX_CHAINED_BUCKETS = 32,
    GROWS_IN_PLACE = 8, /* a flag */
};

struct go_string {
    uint64_t bytes;
    uint64_t length;
};

struct label {
    struct go_string key;
    struct go_string value;
};

typedef VECTOR(struct label) label_vector;

static bool read_list(const struct go_process *process, uint64_t address, label_vector *labels)
{
    struct go_string slice;
    return go_read(process, address, &slice, sizeof slice) && slice.length <= MAX_READ_LABELS &&
           go_read(process, slice.bytes, vector_extend(labels, slice.length),
                   slice.length * sizeof *labels->items);
}

static bool read_buckets(const struct go_process *process, uint64_t array, size_t count,
                         label_vector *labels)
{
    struct {
        uint8_t hashes[BUCKET_CELLS];
        struct go_string keys[BUCKET_CELLS];
        struct go_string values[BUCKET_CELLS];
        uint64_t overflow;
    } bucket;
    for (size_t i = 0; array && i < count; i++) {
        bucket.overflow = array + i * sizeof bucket;
        for (int chained = 0; bucket.overflow && chained < MAX_CHAINED_BUCKETS; chained++) {
            if (!go_read(process, bucket.overflow, &bucket, sizeof bucket))
                return false;
            for (size_t cell = 0; cell < BUCKET_CELLS; cell++)
                if (bucket.hashes[cell] >= LOWEST_LIVE_HASH)
                    vector_push(labels, {bucket.keys[cell], bucket.values[cell]});
        }
    }
    return true;
}

/* A map that has grown keeps some of its entries in the old buckets. */
static bool read_map(const struct go_process *process, uint64_t address, label_vector *labels)
{
    struct {
        uint64_t count;
        uint8_t flags, bucket_bits;
        uint64_t buckets, old_buckets;
    } map = {0};
    if (!go_read(process, address, &address, sizeof address) ||
        (address && !go_read(process, address, &map, sizeof map)) ||
        map.bucket_bits > MAX_BUCKET_BITS)
        return false;
    size_t count = (size_t)1 << map.bucket_bits;
    return read_buckets(process, map.buckets, count, labels) &&
           read_buckets(process, map.old_buckets, map.flags & GROWS_IN_PLACE ? count : count / 2,
                        labels) &&
           labels->count == map.count;
}

struct read_label {
    char key[LONGEST_TEXT + 1];
    char value[LONGEST_TEXT + 1];
};

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct read_label *)left)->key, ((const struct read_label *)right)->key);
}

static bool read_text(const struct go_process *process, struct go_string string, char *text)
{
    size_t length = LESSER(string.length, LONGEST_TEXT);
    text[length] = '\0';
    return go_read(process, string.bytes, text, length);
}

/* Reports go by these tags, so a label must not pass for one. */
static bool is_own_tag(const char *key)
{
    static const char *const keys[] = {"process",      "thread",     "pid",           "tid",
                                       "span",         "span_path",  "request",       "truncated",
                                       TAG_WAIT,       TAG_CALL,     TAG_ON,          TAG_HOLDER,
                                       TAG_HOLDER_TID, TAG_DEADLOCK, TAG_IDLE,        TAG_GOROUTINE,
                                       TAG_CREATED_BY, TAG_STATE,    TAG_TRACED_CALL, TAG_LABELS};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static bool read_set(const struct go_process *process, uint64_t address, struct buffer *pairs)
{
    AUTO_VECTOR label_vector labels = {0};
    AUTO_VECTOR VECTOR(struct read_label) texts = {0};
    if (!(process->layout->release->has_list_of_labels ? read_list : read_map)(process, address,
                                                                               &labels))
        return false;
    vector_each (label, &labels) {
        struct read_label *text = vector_extend(&texts, 1);
        if (!read_text(process, label->key, text->key) ||
            !read_text(process, label->value, text->value))
            return false;
        texts.count -= !*text->key || !*text->value;
    }
    vector_sort(&texts, compare_keys);
    if (texts.count > MAX_GOROUTINE_LABELS)
        go_process_notice(process, AFFECTS_CPU | AFFECTS_WAITS, "some labels are left out",
                          "a goroutine keeps its first 20, in alphabetical order");
    texts.count = LESSER(texts.count, MAX_GOROUTINE_LABELS);
    vector_each (text, &texts) {
        buffer_add_string(pairs, is_own_tag(text->key) ? "label_" : "");
        tag_pairs_add(pairs, text->key, text->value);
    }
    return true;
}

struct text go_labels_read(struct label_cache *cache, const struct go_process *process,
                           uint64_t address)
{
    if (!address)
        return TEXT("");
    if (cache->collections != process->collections || cache->sets.count > MAX_CACHED_SETS)
        label_cache_deinit(cache);
    cache->collections = process->collections;
    struct map_entry *entry = map_insert(&cache->sets, address);
    if (!entry->pointer) {
        entry->pointer = must_calloc(1, sizeof(struct buffer));
        if (!read_set(process, address, entry->pointer))
            buffer_add_text(entry->pointer, UNKNOWN_LABELS);
    }
    return buffer_text(entry->pointer);
}

void label_cache_forget(struct label_cache *cache, uint64_t address)
{
    struct buffer *pairs = map_pointer(&cache->sets, address);
    if (!pairs)
        return;
    buffer_deinit(pairs);
    free(pairs);
    map_remove(&cache->sets, address);
}

void label_cache_deinit(struct label_cache *cache)
{
    map_each (entry, &cache->sets) {
        buffer_deinit(entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&cache->sets);
}
