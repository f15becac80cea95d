/* The numbers that docs/recording-format.md fixes. None of them may change. */
#pragma once

#include <stdint.h>

#define RECORDING_MAGIC "\211DWELL\r\n"
#define OUTLINE_MAGIC UINT32_C(0x184d2a50) /* one of those that make zstd skip a frame */

enum {
    RECORDING_VERSION = 1,
    RECORDING_MAGIC_SIZE = 8,
    RECORDING_PADDING = 4096, /* zeroes up to a multiple of this may come before a chunk */
    RECORDING_MAX_PAYLOAD = 256 << 20,
};

struct chunk_header {
    char magic[RECORDING_MAGIC_SIZE];
    uint32_t version;
    uint32_t sequence; /* of the chunk within its recording, from 0 */
    uint64_t recording_id;
    uint32_t stored_size;
    uint32_t payload_size;
    uint32_t stored_checksum;
    uint32_t header_checksum; /* of all that comes before it */
};

_Static_assert(sizeof(struct chunk_header) == 40, "the header has no padding");

enum record_kind {
    RECORD_STRING = 1,
    RECORD_INFO = 2,
    RECORD_MODULE = 3,
    RECORD_FUNCTION = 4,
    RECORD_LOCATION = 5,
    RECORD_STACKS = 6,
    RECORD_THREAD = 7,
    RECORD_NOTICE = 8,
    RECORD_END = 9,
    RECORD_LABELS = 10,
    RECORD_EVENT_TYPES = 11,
    RECORD_UNHOOKED = 12,
    RECORD_PIECE = 13,
    RECORD_METRICS = 14,
    RECORD_CPU_SAMPLES = 16,
    RECORD_HEAP_EVENTS = 17,
    RECORD_TRACE = 18,
    RECORD_GAP = 19,
    RECORD_SAMPLES = 20,
    RECORD_TAGS = 21,
    RECORD_KIND = 22,
    RECORD_OUTLINE = 23,
    RECORD_COLLECTION = 24,
    RECORD_PROCESS = 25,
};

/* How many numbers each event has today. Later releases may add more. */
enum {
    SAMPLE_FIELDS = 5, /* then the tags, if there are any or a length follows; then that length */
    HEAP_EVENT_FIELDS = 6,
    HEAP_GROUP_FIELDS = 2, /* they follow, if any event is of a group */
};
