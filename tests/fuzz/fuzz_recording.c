/*
 * Recordings, through every reader. An input is a file as it is. Or, as no mutation would pass a
 * checksum, it is a byte that picks the reader and then chunks' payloads, with BETWEEN_CHUNKS.
 */
#include <libdeflate.h>
#include <zstd.h>

#include "base/scan.h"
#include "cli/commands.h"
#include "export/fleet/back_end.h"
#include "fuzz.h"
#include "recording/outline.h"
#include "recording/reader.h"
#include "web/timeline_answers.h"

#define BETWEEN_CHUNKS "\n--\n"

static const struct reading readings[] = {
    {command_check, JSON_LINES, "--json"},
    {command_events, TERMINAL_TEXT, "--repair-clock"},
    {command_events, JSON_LINES, "--repair-clock --json"},
    {command_calls, TERMINAL_TEXT, "--repair-clock --timestamp"},
    {command_calls, TERMINAL_TEXT, "--repair-clock --min-time=100ns"},
    {command_calls, JSON_LINES, "--repair-clock --json"},
    {command_calls, TERMINAL_TEXT, "--repair-clock --summary"},
    {command_calls, TERMINAL_TEXT, "--repair-clock --unhooked"},
    {command_requests, TERMINAL_TEXT, "--repair-clock"},
    {command_requests, TERMINAL_TEXT, "--repair-clock --slowest=2"},
    {command_requests, JSON_LINES, "--repair-clock --json"},
    {command_metrics, TERMINAL_TEXT, ""},
    {command_metrics, JSON_LINES, "--json"},
    {command_export, ONE_JSON_VALUE, "--repair-clock --format=chrome"},
    {command_export, ONE_JSON_VALUE, "--repair-clock --format=speedscope"},
    {command_pprof, TERMINAL_TEXT, "-traces"},
    {command_pprof, TERMINAL_TEXT, "-raw -at=peak"},
    {command_pprof, TERMINAL_TEXT, "-top -from=1ms -to=1s"},
    {command_pprof, TERMINAL_TEXT, "-top -wall"},
    {command_waits, TERMINAL_TEXT, ""},
    {command_waits, JSON_LINES, "--json"},
};

static void add_chunk(struct buffer *file, struct text payload, uint32_t sequence)
{
    AUTO_BUFFER struct buffer stored = {0};
    size_t room = ZSTD_compressBound(payload.length);
    vector_reserve(&stored, room);
    stored.count = ZSTD_compress(stored.items, room, payload.start, payload.length, -9);
    struct chunk_header header = {.version = RECORDING_VERSION,
                                  .sequence = sequence,
                                  .recording_id = 1,
                                  .payload_size = (uint32_t)payload.length};
    /* It serves as its own outline too, which counts if it has the record for that. */
    outline_add_frame(&header, payload, &stored);
    header.stored_size = (uint32_t)stored.count;
    header.stored_checksum = libdeflate_crc32(0, stored.items, stored.count);
    memcpy(header.magic, RECORDING_MAGIC, sizeof header.magic);
    header.header_checksum =
        libdeflate_crc32(0, &header, offsetof(struct chunk_header, header_checksum));
    buffer_add(file, &header, sizeof header);
    buffer_add_text(file, buffer_text(&stored));
}

static void answer_the_page(const struct input *input)
{
    static const struct {
        timeline_answer *answer;
        const char *parameter;
    } asked[] = {{answer_timeline, ""},
                 {answer_timeline, "request"},
                 {answer_requests, ""},
                 {answer_request, "id"},
                 {answer_wait, "tid"}};
    struct opened_recording recording = {input};
    struct error *unread = timeline_init(&recording.timeline, input);
    for (size_t i = 0; i < COUNT_OF(asked) && !unread; i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct json_writer json = json_begin_line(&out);
        struct question question = {
            .parameters =
                (const char *const[]){"metrics", "cpu_user_time", asked[i].parameter, "1", NULL},
            .out = &json};
        struct error *error = asked[i].answer(&recording, &question);
        json_close(&json);
        require_shape(buffer_text(&out), error ? ANY_BYTES : ONE_JSON_VALUE);
        error_free(error);
        error_free(question.error);
        warnings_deinit(&question.notices);
    }
    error_free(unread);
    timeline_deinit(&recording.timeline);
}

static struct error *discard(void *context, struct upload *upload)
{
    (void)context;
    upload_deinit(upload);
    return NULL;
}

/* Nothing is sent. */
static void encode_for_back_ends(const struct input *input)
{
    struct destination nowhere = {0};
    struct otlp_writer writer = {.destination = &nowhere, {discard}};
    otlp_settings_read(&writer.settings, &nowhere.warnings);
    struct trace_visitor visitor = otlp_writer_visitor(&writer);
    error_free(trace_replay(input, &visitor));
    error_free(otlp_writer_finish(&writer));
    otlp_writer_release(&writer, NULL, ALL_TIME);
    error_free(otlp_writer_finish(&writer));
    CLEANUP(sent_piece_deinit) struct sent_piece piece;
    error_free(sent_piece_init(&piece, input->bytes)
                   ?: datadog_encode(&nowhere, &piece, writer.sink)
                          ?: pyroscope_encode(&nowhere, &piece, writer.sink));
}

static void read_as(size_t choice, struct text bytes)
{
    choice %= COUNT_OF(readings) + 2;
    if (choice < COUNT_OF(readings))
        run_reading(readings[choice], bytes);
    else
        (choice == COUNT_OF(readings) ? answer_the_page
                                      : encode_for_back_ends)(&(struct input){bytes});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text rest = {(const char *)data, size};
    if (recording_starts(rest) || !size) {
        read_as(size, rest);
        return 0;
    }
    AUTO_BUFFER struct buffer file = {0};
    uint32_t sequence = 0;
    rest = text_between(rest.start + 1, text_end(rest));
    for (struct text payload; text_split(rest, BETWEEN_CHUNKS, &payload, &rest);)
        add_chunk(&file, payload, sequence++);
    add_chunk(&file, rest, sequence);
    read_as(*data, buffer_text(&file));
    return 0;
}
