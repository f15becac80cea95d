#include "export/fleet/back_end.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/program_name.h"
#include "profile/units.h"
#include "recording/reader.h"

static const struct protocol {
    const char *name;
    destination_setup *set_up;
    piece_encoder *encode;
} protocols[BACK_ENDS] = {
    [PYROSCOPE] = {.name = "Pyroscope", .set_up = pyroscope_set_up, .encode = pyroscope_encode},
    [DATADOG] = {.name = "Datadog", .set_up = datadog_set_up, .encode = datadog_encode},
    [OTLP] = {.name = "OTLP", .set_up = otlp_set_up},
};

struct error *back_end_set_up(struct sender *sender, enum back_end back_end,
                              const struct fleet_options *options, const char *program)
{
    const struct protocol *protocol = &protocols[back_end];
    sender->destination.name = protocol->name;
    TRY(error_wrap(destination_init(&sender->destination, options)
                       ?: protocol->set_up(&sender->destination, options,
                                           *program ? program : "unknown_service"),
                   "%s", protocol->name));
    sender_init(sender);
    return NULL;
}

piece_encoder *back_end_encoder(enum back_end back_end)
{
    return protocols[back_end].encode;
}

char *describe_unfinished(const struct otlp_writer *writer)
{
    return writer->unfinished ? format_string("requests and spans that have no end, and were not "
                                              "sent: %" PRIu64,
                                              writer->unfinished)
                              : NULL;
}

static char *program_of(struct text recording)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, recording, &unsaid);
    struct program_name name = {0};
    while (!name.is_settled && recording_reader_next(&reader))
        program_name_update(&name, &reader.chunk);
    error_free(TAKE(reader.error));
    return name.text ?: copy_string("");
}

static void say_warnings(const struct destination *destination, void (*say)(const char *line))
{
    vector_each (warning, &destination->warnings.lines) {
        AUTO_FREE char *line = format_string("warning: %s", *warning);
        say(line);
    }
}

static void check_age(struct destination *destination, struct text recording)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, recording, &unsaid);
    if (!destination->oldest_accepted_ns || !recording_reader_next(&reader))
        return;
    const struct chunk_info *info = &reader.chunk.info;
    int64_t age_ns = clock_ns(CLOCK_REALTIME) - (info->wall_start_ns + info->begin_ns);
    if (age_ns > destination->oldest_accepted_ns)
        warnings_add(&destination->warnings,
                     "the recording began %s ago, and %s refuses what is older than %s, unless "
                     "its reject_older_than has been raised",
                     format_value(age_ns, "ns", "auto").text, destination->name,
                     format_value(destination->oldest_accepted_ns, "ns", "auto").text);
}

static struct error *send_piece(struct sender *sender, piece_encoder *encode, struct text chunks)
{
    CLEANUP(sent_piece_deinit) struct sent_piece piece;
    TRY(sent_piece_init(&piece, chunks));
    return piece.end_ns
               ? encode(&sender->destination, &piece, (struct upload_sink){sender_send, sender})
               : NULL;
}

static struct error *send_pieces(struct sender *sender, piece_encoder *encode, struct text bytes)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, &unsaid);
    const char *start = bytes.start;
    const char *end = start;
    /* A piece that was cut short is known to be over only when the next begins. */
    for (uint64_t recording = 0; recording_reader_next(&reader); recording = reader.recording_id) {
        if (end > start && (reader.chunk.begins_piece || reader.recording_id != recording)) {
            TRY(send_piece(sender, encode, text_between(start, end)));
            start = end;
        }
        end = bytes.start + reader.offset;
    }
    TRY(recording_reader_finish(&reader));
    return send_piece(sender, encode, text_between(start, end));
}

static struct error *send_traces(struct sender *sender, const struct input *input,
                                 void (*say)(const char *line))
{
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    CLEANUP(activity_deinit) struct activity activity;
    TRY(activity_init(&activity, input->bytes, &said_before));
    struct otlp_writer writer = {
        .destination = &sender->destination, .sink = {sender_send, sender}, .activity = &activity};
    otlp_settings_read(&writer.settings, &sender->destination.warnings);
    say_warnings(&sender->destination, say);
    struct trace_visitor visitor = otlp_writer_visitor(&writer);
    struct error *error = trace_replay(input, &visitor);
    struct error *refusal = otlp_writer_finish(&writer);
    AUTO_FREE char *unfinished = describe_unfinished(&writer);
    if (unfinished && !refusal)
        say(unfinished);
    if (refusal)
        error_free(error);
    return refusal ?: error;
}

struct error *back_end_send_recording(const struct fleet_options *options,
                                      const struct input *input, void (*say)(const char *line))
{
    enum back_end back_end = 0;
    while (back_end < BACK_ENDS - 1 && !options->urls[back_end])
        back_end++;
    CLEANUP(sender_deinit) struct sender sender = {0};
    AUTO_FREE char *program = program_of(input->bytes);
    TRY(back_end_set_up(&sender, back_end, options, program));
    piece_encoder *encode = back_end_encoder(back_end);
    check_age(&sender.destination, input->bytes);
    if (encode)
        say_warnings(&sender.destination, say);
    struct error *error =
        encode ? send_pieces(&sender, encode, input->bytes) : send_traces(&sender, input, say);
    AUTO_FREE char *summary = sender_summary(&sender);
    say(summary);
    return error ?: sender.failed_items ? error_new("the back end refused some of it") : NULL;
}
