#include "base/gzip.h"
#include "profile/formats/proto.h"
#include "profile/formats/proto_fields.h"

struct writer {
    const struct profile *profile;
    struct buffer *out;
    struct buffer message;
    struct buffer part;
    /* Only what the samples use is written: a filter must not leave behind what it removed. */
    uint32_t *string_indexes;
    u32_vector strings;
    uint32_t *location_ids;
    uint32_t *function_ids;
};

static uint32_t string_index(struct writer *writer, string_id id)
{
    if (id && !writer->string_indexes[id]) {
        vector_push(&writer->strings, id);
        writer->string_indexes[id] = (uint32_t)writer->strings.count;
    }
    return writer->string_indexes[id];
}

static void write_value_type(struct writer *writer, unsigned field, struct value_type type)
{
    protobuf_add_number(&writer->message, VALUE_TYPE_TYPE, string_index(writer, type.type));
    protobuf_add_number(&writer->message, VALUE_TYPE_UNIT, string_index(writer, type.unit));
    protobuf_add_nested(writer->out, field, &writer->message);
}

/* Numbers the locations and functions that are in use, keeping their order. */
static void assign_ids(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    vector_each (sample, &profile->samples)
        for (uint32_t i = 0; i < sample->depth; i++)
            writer->location_ids[sample_frames(profile, sample)[i]] = 1;
    uint32_t last_id = 0;
    for (size_t index = 0; index < profile->locations.count; index++) {
        if (!writer->location_ids[index])
            continue;
        writer->location_ids[index] = ++last_id;
        const struct location *location = &profile->locations.items[index];
        for (uint32_t i = 0; i < location->line_count; i++)
            writer->function_ids[location_lines(profile, location)[i].function] = 1;
    }
    last_id = 0;
    for (size_t index = 0; index < profile->functions.count; index++)
        if (writer->function_ids[index])
            writer->function_ids[index] = ++last_id;
}

static void write_sample(struct writer *writer, const struct sample *sample)
{
    const struct profile *profile = writer->profile;
    struct buffer *part = &writer->part;
    for (uint32_t i = 0; i < sample->depth; i++)
        buffer_add_varint(part, writer->location_ids[sample_frames(profile, sample)[i]]);
    if (sample->depth)
        protobuf_add_nested(&writer->message, SAMPLE_LOCATION, part);
    for (size_t i = 0; i < profile->sample_types.count; i++)
        buffer_add_varint(part, (uint64_t)sample_values(profile, sample)[i]);
    protobuf_add_nested(&writer->message, SAMPLE_VALUE, part);
    struct label_list labels = profile_labels(profile, sample->label_set);
    vector_each (label, &labels) {
        protobuf_add_number(part, LABEL_KEY, string_index(writer, label->key));
        protobuf_add_number(part, LABEL_TEXT, string_index(writer, label->text));
        protobuf_add_number(part, LABEL_NUMBER, (uint64_t)label->number);
        protobuf_add_number(part, LABEL_UNIT, string_index(writer, label->unit));
        protobuf_add_nested(&writer->message, SAMPLE_LABEL, part);
    }
    protobuf_add_nested(writer->out, PROFILE_SAMPLE, &writer->message);
}

static void write_mapping(struct writer *writer, const struct mapping *mapping, size_t id)
{
    struct buffer *message = &writer->message;
    protobuf_add_number(message, MAPPING_ID, id);
    protobuf_add_number(message, MAPPING_START, mapping->start);
    protobuf_add_number(message, MAPPING_LIMIT, mapping->limit);
    protobuf_add_number(message, MAPPING_OFFSET, mapping->file_offset);
    protobuf_add_number(message, MAPPING_FILE, string_index(writer, mapping->file));
    protobuf_add_number(message, MAPPING_BUILD_ID, string_index(writer, mapping->build_id));
    protobuf_add_number(message, MAPPING_HAS_FUNCTIONS, mapping->has_functions);
    protobuf_add_number(message, MAPPING_HAS_FILENAMES, mapping->has_filenames);
    protobuf_add_number(message, MAPPING_HAS_LINE_NUMBERS, mapping->has_line_numbers);
    protobuf_add_number(message, MAPPING_HAS_INLINE_FRAMES, mapping->has_inline_frames);
    protobuf_add_nested(writer->out, PROFILE_MAPPING, message);
}

static void write_location(struct writer *writer, const struct location *location, size_t id)
{
    struct buffer *message = &writer->message;
    protobuf_add_number(message, LOCATION_ID, id);
    protobuf_add_number(message, LOCATION_MAPPING,
                        location->mapping == NO_MAPPING ? 0 : location->mapping + 1);
    protobuf_add_number(message, LOCATION_ADDRESS, location->address);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct line *line = &location_lines(writer->profile, location)[i];
        protobuf_add_number(&writer->part, LINE_FUNCTION, writer->function_ids[line->function]);
        protobuf_add_number(&writer->part, LINE_LINE, (uint64_t)line->line);
        protobuf_add_number(&writer->part, LINE_COLUMN, (uint64_t)line->column);
        protobuf_add_nested(message, LOCATION_LINE, &writer->part);
    }
    protobuf_add_number(message, LOCATION_IS_FOLDED, location->is_folded);
    protobuf_add_nested(writer->out, PROFILE_LOCATION, message);
}

static void write_function(struct writer *writer, const struct function *function, size_t id)
{
    struct buffer *message = &writer->message;
    protobuf_add_number(message, FUNCTION_ID, id);
    protobuf_add_number(message, FUNCTION_NAME, string_index(writer, function->name));
    protobuf_add_number(message, FUNCTION_SYSTEM_NAME, string_index(writer, function->system_name));
    protobuf_add_number(message, FUNCTION_FILE, string_index(writer, function->file));
    protobuf_add_number(message, FUNCTION_START_LINE, (uint64_t)function->start_line);
    protobuf_add_nested(writer->out, PROFILE_FUNCTION, message);
}

static void write_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct buffer *out = writer->out;
    vector_each (type, &profile->sample_types)
        write_value_type(writer, PROFILE_SAMPLE_TYPE, *type);
    protobuf_add_number(out, PROFILE_DROP_FRAMES, string_index(writer, profile->drop_frames));
    protobuf_add_number(out, PROFILE_KEEP_FRAMES, string_index(writer, profile->keep_frames));
    protobuf_add_number(out, PROFILE_TIME, (uint64_t)profile->time_ns);
    protobuf_add_number(out, PROFILE_DURATION, (uint64_t)profile->duration_ns);
    if (profile->period_type.type || profile->period_type.unit)
        write_value_type(writer, PROFILE_PERIOD_TYPE, profile->period_type);
    protobuf_add_number(out, PROFILE_PERIOD, (uint64_t)profile->period);
    vector_each (comment, &profile->comments)
        buffer_add_varint(&writer->message, string_index(writer, *comment));
    if (profile->comments.count)
        protobuf_add_nested(out, PROFILE_COMMENT, &writer->message);
    protobuf_add_number(out, PROFILE_DEFAULT_SAMPLE_TYPE,
                        string_index(writer, profile->default_sample_type));
    protobuf_add_number(out, PROFILE_DOC_URL, string_index(writer, profile->doc_url));
}

void proto_write(const struct profile *profile, struct buffer *out)
{
    AUTO_FREE uint32_t *string_indexes =
        must_calloc(string_table_size(&profile->strings), sizeof(uint32_t));
    AUTO_FREE uint32_t *location_ids = must_calloc(profile->locations.count, sizeof(uint32_t));
    AUTO_FREE uint32_t *function_ids = must_calloc(profile->functions.count, sizeof(uint32_t));
    struct writer writer = {.profile = profile,
                            .out = out,
                            .message = {0},
                            .part = {0},
                            .string_indexes = string_indexes,
                            .strings = {0},
                            .location_ids = location_ids,
                            .function_ids = function_ids};
    assign_ids(&writer);
    write_header(&writer);
    vector_each (sample, &profile->samples)
        write_sample(&writer, sample);
    for (size_t i = 0; i < profile->mappings.count; i++)
        write_mapping(&writer, &profile->mappings.items[i], i + 1);
    for (size_t i = 0; i < profile->locations.count; i++)
        if (location_ids[i])
            write_location(&writer, &profile->locations.items[i], location_ids[i]);
    for (size_t i = 0; i < profile->functions.count; i++)
        if (function_ids[i])
            write_function(&writer, &profile->functions.items[i], function_ids[i]);
    protobuf_add_bytes(out, PROFILE_STRING, TEXT(""));
    vector_each (id, &writer.strings)
        protobuf_add_bytes(out, PROFILE_STRING, profile_text(profile, *id));
    buffer_deinit(&writer.message);
    buffer_deinit(&writer.part);
    vector_free(&writer.strings);
}

void proto_write_gzipped(const struct profile *profile, struct buffer *out)
{
    AUTO_BUFFER struct buffer message = {0};
    proto_write(profile, &message);
    gzip_compress(buffer_text(&message), out);
}
