#include <inttypes.h>

#include "base/map.h"
#include "base/parallel.h"
#include "profile/formats/proto.h"
#include "profile/formats/proto_fields.h"

#define NOT_FOUND UINT32_MAX
#define DAMAGED "its protobuf data is cut short or damaged"

enum {
    MAX_COMMENTS = 65536,
    USUAL_STRINGS = 65536,
    BYTES_WORTH_A_THREAD = 1 << 20,
    MAX_RUNS = 8,
};

/* From the ids in the file to indexes. Ids are nearly always 1, 2, 3 and so on. */
struct id_table {
    u32_vector dense;
    struct map sparse;
};

/* Samples whose frames one thread decodes. */
struct sample_run {
    struct cursor fields; /* the profile's, from the first of these samples on */
    size_t first_frame;
    size_t frame_count;
    size_t sample_count;
    struct error *error;
};

struct reader {
    struct profile *profile;
    struct text bytes;
    struct error *error; /* the first; once it is set, the rest of the work winds down */
    size_t counts[PROFILE_FIELDS];
    size_t frame_count;
    struct sample_run runs[MAX_RUNS];
    size_t run_count;
    VECTOR(const uint8_t *) tables; /* where each field starts that is not a sample */
    u32_vector strings;
    struct id_table mappings;
    struct id_table functions;
    struct id_table locations;
    label_vector labels;
};

#define FAIL(reader, ...) \
    ((reader)->error = (reader)->error ? (reader)->error : error_new(__VA_ARGS__))

static uint32_t find_id(const struct id_table *table, uint64_t id)
{
    if (id < table->dense.count)
        return table->dense.items[id];
    const struct map_entry *entry = map_find(&table->sparse, id);
    return entry ? (uint32_t)entry->number : NOT_FOUND;
}

static void add_id(struct reader *reader, struct id_table *table, const char *what, uint64_t id,
                   size_t index, size_t expected)
{
    if (!table->dense.count)
        memset(vector_extend(&table->dense, expected + 1), 0xff, (expected + 1) * sizeof(uint32_t));
    if (find_id(table, id) != NOT_FOUND)
        FAIL(reader, "two %ss have the id %" PRIu64, what, id);
    if (id < table->dense.count)
        table->dense.items[id] = (uint32_t)index;
    else
        map_insert(&table->sparse, id)->number = index;
}

static string_id find_string(struct reader *reader, uint64_t index)
{
    if (index < reader->strings.count)
        return reader->strings.items[index];
    FAIL(reader, "it refers to string %" PRIu64 " and has only %zu", index, reader->strings.count);
    return 0;
}

static ALWAYS_INLINE void check_sound(struct reader *reader, const struct cursor *message)
{
    if (__builtin_expect(message->failed, false))
        FAIL(reader, DAMAGED);
}

/* For a message whose fields are all numbers: puts each at its number, and 0 for a missing one. */
static ALWAYS_INLINE void read_numbers(struct reader *reader, struct cursor message,
                                       uint64_t *numbers, size_t count)
{
    memset(numbers, 0, count * sizeof *numbers);
    for (struct field field; next_field(&message, &field);)
        if (field.number < count)
            numbers[field.number] = field.value;
    check_sound(reader, &message);
}

/* A repeated number is a packed list, or stands alone. Yields each in turn. */
static ALWAYS_INLINE bool next_number(struct field *field, uint64_t *number)
{
    if (field->is_sized && !cursor_left(&field->bytes))
        return false;
    *number = field->is_sized ? cursor_varint(&field->bytes) : field->value;
    field->is_sized = true;
    return !field->bytes.failed;
}

static struct value_type read_value_type(struct reader *reader, struct cursor message)
{
    uint64_t fields[VALUE_TYPE_FIELDS];
    read_numbers(reader, message, fields, COUNT_OF(fields));
    return (struct value_type){find_string(reader, fields[VALUE_TYPE_TYPE]),
                               find_string(reader, fields[VALUE_TYPE_UNIT])};
}

static void read_mapping(struct reader *reader, struct cursor message)
{
    uint64_t fields[MAPPING_FIELDS];
    read_numbers(reader, message, fields, COUNT_OF(fields));
    add_id(reader, &reader->mappings, "mapping", fields[MAPPING_ID],
           reader->profile->mappings.count, reader->counts[PROFILE_MAPPING]);
    vector_push(&reader->profile->mappings,
                {
                    .start = fields[MAPPING_START],
                    .limit = fields[MAPPING_LIMIT],
                    .file_offset = fields[MAPPING_OFFSET],
                    .file = find_string(reader, fields[MAPPING_FILE]),
                    .build_id = find_string(reader, fields[MAPPING_BUILD_ID]),
                    .source_id = fields[MAPPING_ID],
                    .has_functions = fields[MAPPING_HAS_FUNCTIONS],
                    .has_filenames = fields[MAPPING_HAS_FILENAMES],
                    .has_line_numbers = fields[MAPPING_HAS_LINE_NUMBERS],
                    .has_inline_frames = fields[MAPPING_HAS_INLINE_FRAMES],
                });
}

static void read_function(struct reader *reader, struct cursor message)
{
    uint64_t fields[FUNCTION_FIELDS];
    read_numbers(reader, message, fields, COUNT_OF(fields));
    add_id(reader, &reader->functions, "function", fields[FUNCTION_ID],
           reader->profile->functions.count, reader->counts[PROFILE_FUNCTION]);
    vector_push(&reader->profile->functions,
                {
                    .name = find_string(reader, fields[FUNCTION_NAME]),
                    .system_name = find_string(reader, fields[FUNCTION_SYSTEM_NAME]),
                    .file = find_string(reader, fields[FUNCTION_FILE]),
                    .start_line = (int64_t)fields[FUNCTION_START_LINE],
                });
}

static void read_line(struct reader *reader, struct cursor message, struct location *location)
{
    uint64_t fields[LINE_FIELDS];
    read_numbers(reader, message, fields, COUNT_OF(fields));
    uint32_t function = find_id(&reader->functions, fields[LINE_FUNCTION]);
    if (function == NOT_FOUND) {
        if (fields[LINE_FUNCTION])
            FAIL(reader, "a location refers to function %" PRIu64 ", which is missing",
                 fields[LINE_FUNCTION]);
        return;
    }
    vector_push(&reader->profile->lines, {.function = function,
                                          .line = (int64_t)fields[LINE_LINE],
                                          .column = (int64_t)fields[LINE_COLUMN]});
    if (++location->line_count > PROFILE_MAX_INLINE_DEPTH)
        FAIL(reader, "a location has more inlined calls than the limit of %d",
             PROFILE_MAX_INLINE_DEPTH);
}

static void read_location(struct reader *reader, struct cursor message)
{
    struct profile *profile = reader->profile;
    struct location location = {.first_line = (uint32_t)profile->lines.count};
    uint64_t fields[LOCATION_FIELDS] = {0};
    for (struct field field; !reader->error && next_field(&message, &field);) {
        if (field.number == LOCATION_LINE)
            read_line(reader, field.bytes, &location);
        else if (field.number < LOCATION_FIELDS)
            fields[field.number] = field.value;
    }
    check_sound(reader, &message);
    location.source_id = fields[LOCATION_ID];
    location.mapping = find_id(&reader->mappings, fields[LOCATION_MAPPING]);
    location.address = fields[LOCATION_ADDRESS];
    location.is_folded = fields[LOCATION_IS_FOLDED];
    add_id(reader, &reader->locations, "location", location.source_id, profile->locations.count,
           reader->counts[PROFILE_LOCATION]);
    vector_push(&profile->locations, location);
}

/* A number ends at each byte whose top bit is clear. */
static size_t count_numbers(struct field field)
{
    const uint64_t top_bits = 0x8080808080808080U, low_bits = 0x0101010101010101U;
    size_t count = !field.is_sized;
    while (cursor_left(&field.bytes) >= sizeof(uint64_t))
        count += ((~cursor_u64(&field.bytes) & top_bits) >> 7) * low_bits >> 56;
    while (cursor_left(&field.bytes))
        count += cursor_u8(&field.bytes) < 0x80;
    return count;
}

static void read_label(struct reader *reader, struct cursor message)
{
    uint64_t fields[LABEL_FIELDS];
    read_numbers(reader, message, fields, COUNT_OF(fields));
    struct label label = {.key = find_string(reader, fields[LABEL_KEY]),
                          .text = find_string(reader, fields[LABEL_TEXT])};
    if (!fields[LABEL_TEXT]) {
        label.unit = find_string(reader, fields[LABEL_UNIT]);
        label.number = (int64_t)fields[LABEL_NUMBER];
    }
    if (label.text || label.number || label.unit)
        vector_push(&reader->labels, label);
    if (reader->labels.count > PROFILE_MAX_LABELS)
        FAIL(reader, "a sample has more labels than the limit of %d", PROFILE_MAX_LABELS);
}

/* It only counts the frames. */
static void read_sample(struct reader *reader, struct cursor message)
{
    struct profile *profile = reader->profile;
    size_t depth = 0;
    size_t value_count = 0;
    reader->labels.count = 0;
    for (struct field field; !reader->error && next_field(&message, &field);) {
        if (field.number == SAMPLE_LOCATION) {
            depth += count_numbers(field);
        } else if (field.number == SAMPLE_LABEL) {
            read_label(reader, field.bytes);
        } else if (field.number == SAMPLE_VALUE) {
            for (uint64_t value; next_number(&field, &value);)
                if (value_count++ < profile->sample_types.count)
                    vector_push(&profile->values, (int64_t)value);
            check_sound(reader, &field.bytes);
        }
    }
    check_sound(reader, &message);
    if (value_count != profile->sample_types.count || !value_count)
        FAIL(reader, "a sample has %zu values, and the profile has %zu sample types", value_count,
             profile->sample_types.count);
    if (depth > PROFILE_MAX_DEPTH)
        FAIL(reader, "a stack is deeper than the limit of %d frames", PROFILE_MAX_DEPTH);
    if (reader->frame_count + depth > PROFILE_MAX_FRAMES)
        FAIL(reader, "more frames than the limit of %d", PROFILE_MAX_FRAMES);
    vector_push(&profile->samples, {.first_frame = (uint32_t)reader->frame_count,
                                    .depth = (uint32_t)depth,
                                    .label_set = profile_add_label_set(
                                        profile, reader->labels.items, reader->labels.count)});
    reader->frame_count += depth;
}

static void count_field(struct reader *reader, struct field field)
{
    if (field.number >= PROFILE_FIELDS)
        return;
    if (++reader->counts[field.number] > PROFILE_MAX_ENTRIES)
        FAIL(reader, "more entries of one kind than the limit of %d", PROFILE_MAX_ENTRIES);
    if (reader->counts[PROFILE_SAMPLE_TYPE] > PROFILE_MAX_SAMPLE_TYPES)
        FAIL(reader, "more sample types than the limit of %d", PROFILE_MAX_SAMPLE_TYPES);
}

static void read_comments(struct reader *reader, struct field field)
{
    for (uint64_t index; !reader->error && next_number(&field, &index);) {
        vector_push(&reader->profile->comments, find_string(reader, index));
        if (reader->profile->comments.count > MAX_COMMENTS)
            FAIL(reader, "more comments than the limit of %d", MAX_COMMENTS);
    }
    check_sound(reader, &field.bytes);
}

/* The fields that refer only to strings. */
static void read_plain_field(struct reader *reader, struct field field)
{
    struct profile *profile = reader->profile;
    switch (field.number) {
    case PROFILE_SAMPLE_TYPE:
        vector_push(&profile->sample_types, read_value_type(reader, field.bytes));
        break;
    case PROFILE_MAPPING:
        read_mapping(reader, field.bytes);
        break;
    case PROFILE_FUNCTION:
        read_function(reader, field.bytes);
        break;
    case PROFILE_DROP_FRAMES:
        profile->drop_frames = find_string(reader, field.value);
        break;
    case PROFILE_KEEP_FRAMES:
        profile->keep_frames = find_string(reader, field.value);
        break;
    case PROFILE_TIME:
        profile->time_ns = (int64_t)field.value;
        break;
    case PROFILE_DURATION:
        profile->duration_ns = (int64_t)field.value;
        break;
    case PROFILE_PERIOD_TYPE:
        profile->period_type = read_value_type(reader, field.bytes);
        break;
    case PROFILE_PERIOD:
        profile->period = (int64_t)field.value;
        break;
    case PROFILE_COMMENT:
        read_comments(reader, field);
        break;
    case PROFILE_DEFAULT_SAMPLE_TYPE:
        profile->default_sample_type = find_string(reader, field.value);
        break;
    case PROFILE_DOC_URL:
        profile->doc_url = find_string(reader, field.value);
        break;
    default:
        break;
    }
}

static void read_if_string(struct reader *reader, struct field field)
{
    if (field.number == PROFILE_STRING)
        vector_push(&reader->strings,
                    profile_intern_text(reader->profile, cursor_text(field.bytes)));
}

static void read_if_location(struct reader *reader, struct field field)
{
    if (field.number == PROFILE_LOCATION)
        read_location(reader, field.bytes);
}

static ALWAYS_INLINE void read_tables(struct reader *reader,
                                      void (*read)(struct reader *, struct field))
{
    vector_each (start, &reader->tables) {
        struct field field;
        if (!reader->error &&
            next_field(&(struct cursor){*start, (const uint8_t *)text_end(reader->bytes)}, &field))
            read(reader, field);
    }
}

static void survey(struct reader *reader)
{
    struct cursor message = cursor_over(reader->bytes.start, reader->bytes.length);
    struct field field;
    for (const uint8_t *start = message.at; !reader->error && next_field(&message, &field);
         start = message.at) {
        count_field(reader, field);
        if (field.number != PROFILE_SAMPLE && field.number < PROFILE_FIELDS)
            vector_push(&reader->tables, start);
    }
    check_sound(reader, &message);
}

static void read_samples(struct reader *reader)
{
    size_t runs = 1 + reader->bytes.length / BYTES_WORTH_A_THREAD;
    runs = runs > 1 ? LESSER(runs, LESSER(processor_count(), MAX_RUNS)) : 1;
    size_t longest_run = reader->counts[PROFILE_SAMPLE] / runs + 1;
    struct sample_run *run = NULL;
    struct cursor message = cursor_over(reader->bytes.start, reader->bytes.length);
    struct field field;
    for (struct cursor from = message; !reader->error && next_field(&message, &field);
         from = message) {
        if (field.number != PROFILE_SAMPLE)
            continue;
        if (!run || run->sample_count == longest_run) {
            run = &reader->runs[reader->run_count++];
            *run = (struct sample_run){.fields = from, .first_frame = reader->frame_count};
        }
        run->sample_count++;
        read_sample(reader, field.bytes);
        run->frame_count = reader->frame_count - run->first_frame;
    }
}

/* Most of a profile's bytes pass through here. Returns the place for the next frame. */
static uint32_t *read_frames(const struct id_table *locations, struct field field, uint32_t *next,
                             const uint32_t *end, struct error **error)
{
    const u32_vector dense = locations->dense;
    for (uint64_t id;;) {
        /* Ids of one and two bytes alternate unpredictably, so they are decoded with no branch. */
        const uint8_t *at = field.bytes.at;
        while (field.bytes.end - at >= 2 && next < end && !(at[0] & at[1] & 0x80)) {
            unsigned is_long = at[0] >> 7;
            id = (at[0] & 0x7fU) | ((unsigned)at[1] << 7 & -is_long);
            if (id >= dense.count || dense.items[id] == NOT_FOUND)
                break;
            *next++ = dense.items[id];
            at += 1 + is_long;
        }
        field.bytes.at = at;
        if (!next_number(&field, &id) || next == end)
            break;
        if ((*next++ = find_id(locations, id)) == NOT_FOUND) {
            *error = error_new("a sample refers to location %" PRIu64 ", which is missing", id);
            break;
        }
    }
    if (field.bytes.failed)
        *error = error_new(DAMAGED);
    return next;
}

static void read_frames_of_run(void *context, size_t index)
{
    struct reader *reader = context;
    struct sample_run run = reader->runs[index];
    uint32_t *next = reader->profile->frames.items + run.first_frame;
    const uint32_t *end = next + run.frame_count;
    for (struct field sample; run.sample_count && next_field(&run.fields, &sample);) {
        if (sample.number != PROFILE_SAMPLE)
            continue;
        run.sample_count--;
        for (struct field field; !run.error && next_field(&sample.bytes, &field);)
            if (field.number == SAMPLE_LOCATION)
                next = read_frames(&reader->locations, field, next, end, &run.error);
    }
    /* A mapped file may have changed since its frames were counted. */
    reader->runs[index].error = run.error || next == end ? run.error : error_new(DAMAGED);
}

static void read_all_frames(struct reader *reader)
{
    if (reader->error)
        return;
    u32_vector *frames = &reader->profile->frames;
    vector_reserve(frames, reader->frame_count + 1);
    memory_expect_dense(frames->items, reader->frame_count * sizeof *frames->items);
    frames->count = reader->frame_count;
    run_in_parallel(reader->run_count, read_frames_of_run, reader);
    for (size_t i = 0; i < reader->run_count; i++) {
        reader->error = reader->error ?: TAKE(reader->runs[i].error);
        error_free(reader->runs[i].error);
    }
}

static void id_table_deinit(struct id_table *table)
{
    vector_free(&table->dense);
    map_deinit(&table->sparse);
}

struct error *proto_read(struct profile *profile, struct text bytes)
{
    /* Fields come in any order, so each pass reads those whose references are known by then. */
    struct reader reader = {.profile = profile, .bytes = bytes};
    survey(&reader);
    id_index_reserve(&profile->strings.index, LESSER(reader.counts[PROFILE_STRING], USUAL_STRINGS));
    read_tables(&reader, read_if_string);
    if (!reader.strings.count || reader.strings.items[0])
        FAIL(&reader, "its string table is missing, or does not start with the empty string");
    read_tables(&reader, read_plain_field);
    read_tables(&reader, read_if_location);
    read_samples(&reader);
    read_all_frames(&reader);
    vector_free(&reader.tables);
    vector_free(&reader.strings);
    vector_free(&reader.labels);
    id_table_deinit(&reader.mappings);
    id_table_deinit(&reader.functions);
    id_table_deinit(&reader.locations);
    return reader.error;
}
