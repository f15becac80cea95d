#include "import/perf/header.h"

#include "symbols/elf_file.h"

enum {
    PIPE_HEADER_SIZE = 16,
    SECTION_SIZE = 16,
    FEATURE_WORDS = 4,
    STORED_BUILD_ID_SIZE = 20,
    BUILD_ID_HAS_SIZE = 1 << 15, /* in a record's `misc` */
    UPDATE_OF_NAME = 2,
};

enum feature {
    FEATURE_BUILD_IDS = 2,
    FEATURE_MACHINE = 6,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_SAMPLE_TIMES = 21,
    FEATURE_FOLDER = 24,
};

static struct cursor read_section(struct cursor *table, struct cursor file)
{
    struct cursor rest = cursor_from(file, cursor_u64(table));
    struct cursor section = cursor_take(&rest, cursor_u64(table));
    section.failed |= table->failed;
    return section;
}

static void add_event(struct perf_file_header *header, struct cursor stored, struct cursor ids)
{
    if (header->events.count == PERF_MAX_EVENTS)
        return;
    struct perf_file_event event = {0};
    struct perf_event_attr *attributes = &event.attributes;
    cursor_copy(&stored, attributes, LESSER(cursor_left(&stored), sizeof *attributes));
    event.layout = (struct perf_layout){.sample_type = attributes->sample_type,
                                        .read_format = attributes->read_format,
                                        .branch_sample_type = attributes->branch_sample_type,
                                        .user_registers = attributes->sample_regs_user};
    while (cursor_left(&ids) >= sizeof(uint64_t))
        map_insert(&header->events_by_id, cursor_u64(&ids))->number = header->events.count;
    vector_push(&header->events, event);
}

static string_id read_name(struct perf_file_header *header, struct cursor *bytes)
{
    struct cursor padded = cursor_take(bytes, cursor_u32(bytes));
    return string_table_intern(&header->strings, cursor_string(&padded));
}

static void add_build_id(struct perf_file_header *header, uint16_t misc, struct cursor body)
{
    cursor_u32(&body); /* the pid of a guest */
    uint8_t id[STORED_BUILD_ID_SIZE + 4];
    cursor_copy(&body, id, sizeof id);
    size_t size = misc & BUILD_ID_HAS_SIZE ? LESSER(id[STORED_BUILD_ID_SIZE], STORED_BUILD_ID_SIZE)
                                           : STORED_BUILD_ID_SIZE;
    /* Before Linux 5.11, perf padded a shorter one. */
    while (!(misc & BUILD_ID_HAS_SIZE) && size && memcmp(id + size - 4, "\0\0\0", 4) == 0)
        size -= 4;
    char text[2 * BUILD_ID_MAX_BYTES + 1];
    build_id_format(text, id, size);
    map_insert(&header->build_ids, string_table_intern(&header->strings, cursor_string(&body)))
        ->number = string_table_intern(&header->strings, text);
}

static void read_event_names(struct perf_file_header *header, struct cursor body)
{
    uint32_t count = cursor_u32(&body);
    uint32_t attributes_size = cursor_u32(&body);
    for (size_t i = 0; i < LESSER(count, header->events.count) && !body.failed; i++) {
        cursor_take(&body, attributes_size);
        uint64_t id_count = cursor_u32(&body);
        header->events.items[i].name = read_name(header, &body);
        cursor_take(&body, id_count * sizeof(uint64_t));
    }
}

static void add_feature(struct perf_file_header *header, uint64_t feature, struct cursor body)
{
    if (feature == FEATURE_MACHINE)
        header->machine = read_name(header, &body);
    if (feature == FEATURE_EVENT_NAMES)
        read_event_names(header, body);
    if (feature == FEATURE_SAMPLE_TIMES) {
        uint64_t first_ns = cursor_u64(&body);
        header->length_ns = (int64_t)((cursor_u64(&body) - first_ns) % (UINT64_C(1) << 60));
    }
    while (feature == FEATURE_BUILD_IDS && cursor_left(&body)) {
        struct perf_event_header record;
        cursor_copy(&body, &record, sizeof record);
        add_build_id(header, record.misc, cursor_take(&body, record.size - sizeof record));
    }
}

void perf_file_header_add_record(struct perf_file_header *header, struct perf_event_header record,
                                 struct cursor body)
{
    if (record.type == PERF_OWN_ATTRIBUTES) {
        struct cursor size = cursor_from(body, offsetof(struct perf_event_attr, size));
        struct cursor stored = cursor_take(&body, cursor_u32(&size));
        add_event(header, stored, body);
    } else if (record.type == PERF_OWN_BUILD_ID) {
        add_build_id(header, record.misc, body);
    } else if (record.type == PERF_OWN_FEATURE) {
        uint64_t feature = cursor_u64(&body);
        add_feature(header, feature, body);
    } else if (record.type == PERF_OWN_EVENT_UPDATE && cursor_u64(&body) == UPDATE_OF_NAME) {
        const struct map_entry *index = map_find(&header->events_by_id, cursor_u64(&body));
        if (index)
            header->events.items[index->number].name =
                string_table_intern(&header->strings, cursor_string(&body));
    }
}

struct error *perf_file_header_read(struct perf_file_header *header, struct text bytes,
                                    struct cursor *records)
{
    const struct cursor file = cursor_over(bytes.start, bytes.length);
    struct cursor fields = cursor_from(file, sizeof(uint64_t));
    if (cursor_u64(&fields) == PIPE_HEADER_SIZE) {
        *records = fields;
        return NULL;
    }
    uint64_t event_size = cursor_u64(&fields);
    struct cursor events = read_section(&fields, file);
    *records = cursor_from(file, cursor_u64(&fields));
    uint64_t records_size = cursor_u64(&fields);
    cursor_take(&fields, SECTION_SIZE);
    uint64_t features[FEATURE_WORDS];
    cursor_copy(&fields, features, sizeof features);
    if (fields.failed || events.failed || records->failed || event_size <= SECTION_SIZE)
        return error_new("the header of this perf.data is cut short or damaged");
    if (features[0] >> FEATURE_FOLDER & 1)
        return error_new("its records are in other files, as `perf record --threads` leaves them; "
                         "join them with `perf inject -i FOLDER -o FILE`");
    /* Sections may overlap, and each id takes 8 bytes of its own. */
    for (size_t id_bytes = 0; cursor_left(&events) >= event_size && id_bytes <= bytes.length;) {
        struct cursor stored = cursor_take(&events, event_size - SECTION_SIZE);
        struct cursor ids = read_section(&events, file);
        id_bytes += cursor_left(&ids);
        add_event(header, stored, ids);
    }
    header->is_unfinished = !records_size;
    header->is_cut = records_size > cursor_left(records);
    if (header->is_unfinished || header->is_cut)
        return NULL;
    struct cursor sections = *records;
    *records = cursor_take(&sections, records_size);
    for (uint64_t rest = features[0]; rest; rest &= rest - 1) {
        struct cursor section = read_section(&sections, file);
        header->is_cut |= section.failed;
        if (!section.failed)
            add_feature(header, (uint64_t)__builtin_ctzll(rest), section);
    }
    return NULL;
}

const struct perf_file_event *perf_file_header_identify(const struct perf_file_header *header,
                                                        uint32_t type, struct cursor body,
                                                        struct perf_sample *ids)
{
    const struct perf_file_event *first = header->events.items;
    *ids = (struct perf_sample){0};
    if (!header->events.count || (type != PERF_RECORD_SAMPLE && !first->attributes.sample_id_all))
        return first;
    /* perf sees to it that all events have the id in one place, whatever else differs. */
    perf_record_read_ids(&first->layout, type, body, ids);
    if (header->events.count == 1 || !ids->event)
        return first;
    const struct map_entry *index = map_find(&header->events_by_id, ids->event);
    if (!index)
        return NULL;
    perf_record_read_ids(&first[index->number].layout, type, body, ids);
    return first + index->number;
}

const char *perf_file_header_build_id(struct perf_file_header *header, const char *path)
{
    const struct map_entry *known =
        map_find(&header->build_ids, string_table_intern(&header->strings, path));
    return string_table_get(&header->strings, known ? (string_id)known->number : 0);
}

void perf_file_header_deinit(struct perf_file_header *header)
{
    vector_free(&header->events);
    map_deinit(&header->events_by_id);
    string_table_deinit(&header->strings);
    map_deinit(&header->build_ids);
}
