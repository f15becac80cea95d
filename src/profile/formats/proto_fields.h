/* The field numbers of profile.proto, and how protobuf lays fields out. */
#pragma once

#include "base/cursor.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5
};

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_DROP_FRAMES,
    PROFILE_KEEP_FRAMES,
    PROFILE_TIME,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_SAMPLE_TYPE,
    PROFILE_DOC_URL,
    PROFILE_FIELDS,
};

enum {
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT,
    VALUE_TYPE_FIELDS
};
enum {
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER,
    LABEL_UNIT,
    LABEL_FIELDS
};

enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_FILE,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILENAMES,
    MAPPING_HAS_LINE_NUMBERS,
    MAPPING_HAS_INLINE_FRAMES,
    MAPPING_FIELDS,
};

enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_ADDRESS,
    LOCATION_LINE,
    LOCATION_IS_FOLDED,
    LOCATION_FIELDS,
};

enum {
    LINE_FUNCTION = 1,
    LINE_LINE,
    LINE_COLUMN,
    LINE_FIELDS
};

enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME,
    FUNCTION_SYSTEM_NAME,
    FUNCTION_FILE,
    FUNCTION_START_LINE,
    FUNCTION_FIELDS,
};

struct field {
    uint64_t number;
    uint64_t value;      /* of a number */
    struct cursor bytes; /* of a string, a message or a packed list */
    bool is_sized;
};

/* False at the end of the message, and also if it is malformed, which fails the cursor. */
static ALWAYS_INLINE bool next_field(struct cursor *message, struct field *field)
{
    /* No field starts with a zero byte. Some producers pad their output with them. */
    if (message->at == message->end || !*message->at) {
        while (message->at < message->end)
            if (*message->at++)
                cursor_fail(message);
        return false;
    }
    uint64_t tag = cursor_varint(message);
    *field =
        (struct field){tag >> 3, 0, {message->at, message->at, false}, (tag & 7) == WIRE_SIZED};
    if (field->is_sized)
        field->bytes = cursor_sized(message);
    else if ((tag & 7) == WIRE_VARINT)
        field->value = cursor_varint(message);
    else if ((tag & 7) == WIRE_FIXED64)
        field->value = cursor_u64(message);
    else if ((tag & 7) == WIRE_FIXED32)
        field->value = cursor_u32(message);
    else
        cursor_fail(message);
    return !message->failed;
}
