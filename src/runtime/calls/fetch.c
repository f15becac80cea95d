#include "runtime/calls/fetch.h"

#include "runtime/core/machine.h"

enum {
    GROUP_SLOTS = 8,
    /* Far more than a request's headers take. */
    MAX_SEARCHED_GROUPS = 256,
    LOWEST_LIVE_HASH = 5, /* in a bucket */
    SWISS_SLOT_IS_FREE = 0x80,
    BUCKETS_GROW_IN_PLACE = 8, /* a flag of a map's */
};

struct go_string {
    uint64_t bytes;
    uint64_t length;
};

/* Returns how much it read. Only a nil pointer is bad in a trusted fetch. */
static size_t read_for(const struct fetch *fetch, void *to, uint64_t pointer, uint64_t offset,
                       size_t size)
{
    if (!pointer)
        return 0;
    if (!fetch->is_trusted)
        return machine_read_safely(to, pointer + offset, size);
    if (size == sizeof(uint64_t))
        __builtin_memcpy(to, (const void *)(pointer + offset), sizeof(uint64_t));
    else
        machine_copy(to, (const void *)(pointer + offset), size);
    return size;
}

/* 0 if it cannot be read. */
static uint64_t word_at(const struct fetch *fetch, uint64_t pointer, uint64_t offset)
{
    uint64_t word = 0;
    read_for(fetch, &word, pointer, offset, sizeof word);
    return word;
}

struct map_search {
    const struct fetch_list *list;
    const struct fetch *fetch;
    int groups_left;
    uint64_t strings; /* the slice's first, once the key is found */
};

static bool is_key(const struct map_search *search, uint64_t key)
{
    const struct fetch_list *list = search->list;
    char text[MAX_FETCH_KEY];
    if (word_at(search->fetch, key, sizeof(uint64_t)) != list->key_length ||
        read_for(search->fetch, text, word_at(search->fetch, key, 0), 0, list->key_length) !=
            list->key_length)
        return false;
    size_t same = 0;
    while (same < list->key_length && text[same] == list->key[same])
        same++;
    return same == list->key_length;
}

/* The hash is seeded and may use AES, so all slots are looked at. */
static void search_groups(struct map_search *search, uint64_t groups, uint64_t count)
{
    const struct map_group *shape = &search->list->group;
    bool is_swiss = search->fetch->kind == FETCH_GO_SWISS_MAP;
    for (uint64_t i = 0; groups && i < count && search->groups_left > 0; i++) {
        for (uint64_t group = groups + i * shape->size; group && search->groups_left-- > 0;
             group = is_swiss ? 0 : word_at(search->fetch, group, shape->overflow)) {
            uint64_t marks = word_at(search->fetch, group, 0);
            for (uint64_t slot = 0; slot < GROUP_SLOTS; slot++, marks >>= 8) {
                uint64_t value = group + shape->values + slot * shape->value_stride;
                if ((is_swiss ? !(marks & SWISS_SLOT_IS_FREE)
                              : (uint8_t)marks >= LOWEST_LIVE_HASH) &&
                    is_key(search, group + shape->keys + slot * shape->key_stride) &&
                    word_at(search->fetch, value, sizeof(uint64_t)))
                    search->strings = word_at(search->fetch, value, 0);
            }
        }
    }
}

/* In runtime.hmap and in internal/runtime/maps.Map alike, the third word leads to the entries. */
static struct go_string look_up(const struct fetch_list *list, const struct fetch *fetch,
                                uint64_t map)
{
    struct map_search search = {.list = list, .fetch = fetch, .groups_left = MAX_SEARCHED_GROUPS};
    uint64_t second = word_at(fetch, map, 8), third = word_at(fetch, map, 16);
    uint64_t fourth = word_at(fetch, map, 24);
    if (fetch->kind == FETCH_GO_BUCKET_MAP) {
        uint64_t buckets = UINT64_C(1) << (second >> 8 & 63);
        search_groups(&search, third, buckets);
        search_groups(&search, fourth, second & BUCKETS_GROW_IN_PLACE ? buckets : buckets / 2);
    } else if (!fourth) {
        search_groups(&search, third, 1);
    } else {
        /* A directory of tables. A table's third and fourth words are its groups, and a mask. */
        for (uint64_t i = 0; i < fourth && i < MAX_SEARCHED_GROUPS; i++) {
            uint64_t table = word_at(fetch, third, i * sizeof table);
            search_groups(&search, word_at(fetch, table, 16), word_at(fetch, table, 24) + 1);
        }
    }
    return (struct go_string){word_at(fetch, search.strings, 0),
                              word_at(fetch, search.strings, sizeof(uint64_t))};
}

static size_t run_fetch(const struct fetch_list *list, const struct fetch *fetch,
                        const uint64_t *words, char *to)
{
    bool has_length = fetch->kind == FETCH_GO_STRING;
    struct go_string value = {words[fetch->word], has_length ? words[fetch->word + 1] : 0};
    for (size_t i = 0; i < fetch->load_count; i++) {
        if (has_length && i + 1 == fetch->load_count)
            value.length = word_at(fetch, value.bytes, fetch->offsets[i] + sizeof(uint64_t));
        value.bytes = word_at(fetch, value.bytes, fetch->offsets[i]);
    }
    if (fetch->kind == FETCH_NUMBER) {
        machine_copy(to, &value.bytes, sizeof value.bytes);
        return sizeof value.bytes;
    }
    if (fetch->kind == FETCH_C_STRING) {
        size_t readable = read_for(fetch, to, value.bytes, 0, MAX_FETCHED_TEXT), length = 0;
        while (length < readable && to[length])
            length++;
        return length;
    }
    if (!has_length)
        value = look_up(list, fetch, value.bytes);
    size_t length = value.length < MAX_FETCHED_TEXT ? value.length : MAX_FETCHED_TEXT;
    return length ? read_for(fetch, to, value.bytes, 0, length) : 0;
}

char *fetches_run(const struct fetch_list *list, const uint64_t *words, char *results)
{
    char *end = results;
    for (const struct fetch *fetch = list->items; fetch < list->items + MAX_FETCHES && fetch->kind;
         fetch++) {
        size_t length = run_fetch(list, fetch, words, end + sizeof(uint16_t));
        end[0] = (char)length;
        end[1] = (char)(length >> 8);
        end += sizeof(uint16_t) + length;
    }
    return end;
}
