#include "patch/rule_fetches.h"

#include "wire/injection.h"

static uint64_t find_type(struct fetch_planner *planner, const char *name, const char *field)
{
    uint64_t key = hash_pair(hash_bytes(name, strlen(name)), hash_bytes(field, strlen(field)));
    const struct map_entry *known = map_find(&planner->descriptors, key);
    if (known)
        return known->number;
    uint64_t type = go_type_find_struct(planner->types, name, field);
    return map_insert(&planner->descriptors, key)->number = type;
}

static bool add_load(struct fetch *fetch, uint64_t offset)
{
    if (fetch->load_count == MAX_FETCH_LOADS || offset > UINT16_MAX)
        return false;
    fetch->offsets[fetch->load_count++] = (uint16_t)offset;
    return true;
}

/* The compiler describes a map's group as a structure, with arrays of 8 slots, or keys and values.
 */
static enum fetch_kind plan_map(const struct go_types *types, uint64_t map, const char *key,
                                struct fetch_list *list)
{
    enum {
        SLOTS = 8,
        STRING_SIZE = 16,
        SLICE_SIZE = 24
    };
    uint64_t group = go_type_group_of_string_lists(types, map);
    struct go_field keys = go_type_field(types, group, "keys");
    struct go_field values = go_type_field(types, group, "elems");
    struct go_field slots = go_type_field(types, group, "slots");
    struct go_field overflow = go_type_field(types, group, "overflow");
    bool is_split =
        keys.size == (uint64_t)SLOTS * STRING_SIZE && values.size == (uint64_t)SLOTS * SLICE_SIZE;
    if (!group || list->key_length ||
        (!is_split && slots.size != (uint64_t)SLOTS * (STRING_SIZE + SLICE_SIZE)))
        return 0;
    list->group = (struct map_group){
        .size = (uint16_t)go_type_size(types, group),
        .keys = (uint16_t)(is_split ? keys.offset : slots.offset),
        .key_stride = is_split ? STRING_SIZE : STRING_SIZE + SLICE_SIZE,
        .values = (uint16_t)(is_split ? values.offset : slots.offset + STRING_SIZE),
        .value_stride = is_split ? SLICE_SIZE : STRING_SIZE + SLICE_SIZE,
        .overflow = (uint16_t)overflow.offset};
    list->key_length = (uint32_t)strlen(key);
    memcpy(list->key, key, list->key_length);
    return overflow.type                              ? FETCH_GO_BUCKET_MAP
           : go_type_field(types, group, "ctrl").type ? FETCH_GO_SWISS_MAP
                                                      : 0;
}

/* It follows a field that is a pointer, as Go does. */
static bool plan_fields(struct fetch_planner *planner, const struct value_path *path,
                        struct fetch *fetch, struct fetch_list *list)
{
    const struct go_types *types = planner->types;
    AUTO_FREE char *fields = copy_string(path->fields);
    uint64_t type = 0, offset = 0;
    for (char *rest = fields, *name; (name = strsep(&rest, "."));) {
        if (name == fields) {
            type = find_type(planner, path->type, name);
        } else if (go_type_pointee(types, type)) {
            type = add_load(fetch, offset) ? go_type_pointee(types, type) : 0;
            offset = 0;
        }
        struct go_field field = type ? go_type_field(types, type, name) : (struct go_field){0};
        if (!field.type)
            return false;
        type = field.type;
        offset += field.offset;
    }
    if (path->map_key)
        fetch->kind = (uint8_t)plan_map(types, type, path->map_key, list);
    else if (path->is_number ? go_type_size(types, type) != sizeof(uint64_t)
                             : go_type_kind(types, type) != GO_KIND_STRING)
        return false;
    return fetch->kind && add_load(fetch, offset);
}

static bool plan_fetch(struct fetch_planner *planner, const struct value_path *path,
                       struct fetch *fetch, struct fetch_list *list)
{
    bool is_go = planner->types;
    *fetch = (struct fetch){.kind = path->is_number ? FETCH_NUMBER
                                    : is_go         ? FETCH_GO_STRING
                                                    : FETCH_C_STRING,
                            .word = path->word,
                            .load_count = path->load_count};
    memcpy(fetch->offsets, path->offsets, sizeof fetch->offsets);
    if (path->type)
        return is_go && plan_fields(planner, path, fetch, list);
    if (is_go)
        return path->word + (fetch->kind == FETCH_GO_STRING && !path->load_count) <
               GO_ARGUMENT_REGISTERS;
    /* A return stub does not know its site, and gives only the register. */
    return path->is_result ? path->is_number && !path->word && !path->load_count
                           : path->word < ARGUMENT_REGISTERS;
}

struct rule_fetches fetch_planner_plan(struct fetch_planner *planner, const struct rule *rule)
{
    struct rule_fetches planned = {0};
    size_t counts[2] = {0};
    for (size_t i = 0; i < rule->item_count; i++) {
        const struct value_path *path = rule->items[i].path;
        bool is_result = path->is_result;
        struct fetch_list *list = is_result ? &planned.at_return : &planned.at_entry;
        struct fetch fetch;
        while (path && !plan_fetch(planner, path, &fetch, list))
            path = path->otherwise;
        fetch.is_trusted = rule->is_trusted && planner->types;
        if (path)
            list->items[counts[is_result]++] = fetch;
        else
            planned.unfound |= (uint8_t)(1 << i);
    }
    return planned;
}

void fetch_planner_deinit(struct fetch_planner *planner)
{
    map_deinit(&planner->descriptors);
}
