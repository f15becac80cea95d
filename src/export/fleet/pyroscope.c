/* Grafana Pyroscope's /ingest. It takes each profile as one kind, so CPU and heap go apart. */
#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/gzip.h"
#include "export/fleet/protocols.h"
#include "profile/formats/proto.h"
#include "recording/waits.h"

/* By the defaults in its pkg/validation/limits.go. */
enum {
    MAX_SAMPLES = 16000,
    /* Unpacked. It takes 4 MiB in a profile, but only 2 MiB in a burst, which others share. */
    MAX_PROFILE_SIZE = 1 << 20,
};

#define OLDEST_ACCEPTED_NS (3600 * SECOND)

/* The series' name has no way to quote, so what it cannot hold becomes '_'. */
static void add_word(struct buffer *out, struct text word, const char *allowed_marks)
{
    for (size_t i = 0; i < word.length; i++) {
        bool is_allowed =
            isalnum((unsigned char)word.start[i]) || strchr(allowed_marks, word.start[i]);
        buffer_add_char(out, (char)(is_allowed ? word.start[i] : '_'));
    }
}

static void add_label(struct buffer *name, struct text key, const char *value)
{
    if (!text_ends_with(buffer_text(name), "{"))
        buffer_add_char(name, ',');
    add_word(name, key, "");
    buffer_add_char(name, '=');
    size_t start = name->count;
    escape_printable(name, text_of(value));
    for (size_t i = start; i < name->count; i++)
        if (strchr(",{}=", name->items[i]))
            name->items[i] = '_';
}

static struct error *add_authorization(struct destination *destination)
{
    const char *user = setting_from_environment("PYROSCOPE_BASIC_AUTH_USER");
    const char *key = destination->key
                          ?: setting_from_environment(user ? "PYROSCOPE_BASIC_AUTH_PASSWORD"
                                                           : "PYROSCOPE_AUTH_TOKEN");
    if (!user)
        return destination_add_header(destination, "Authorization", "Bearer ", key);
    destination_keep_secret(destination, key ?: "");
    AUTO_FREE char *pair = format_string("%s:%s", user, key ?: "");
    size_t size = sodium_base64_encoded_len(strlen(pair), sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *encoded = must_malloc(size);
    sodium_bin2base64(encoded, size, (const unsigned char *)pair, strlen(pair),
                      sodium_base64_VARIANT_ORIGINAL);
    return destination_add_header(destination, "Authorization", "Basic ", encoded);
}

struct error *pyroscope_set_up(struct destination *destination, const struct fleet_options *options,
                               const char *program)
{
    destination->items = "profiles";
    destination->queue_length = QUEUED_PROFILES;
    destination->is_retried = is_passing_failure;
    destination->oldest_accepted_ns = OLDEST_ACCEPTED_NS;
    const char *url = options->urls[PYROSCOPE];
    if (strcmp(url, URL_FROM_ENVIRONMENT) == 0 &&
        !(url = setting_from_environment("PYROSCOPE_SERVER_ADDRESS")))
        return error_new("PYROSCOPE_SERVER_ADDRESS is not set");
    TRY(destination_set_url(destination, url, "/ingest"));
    TRY(add_authorization(destination));
    TRY(destination_add_header(destination, "X-Scope-OrgID", "",
                               setting_from_environment("PYROSCOPE_TENANT_ID")));
    AUTO_BUFFER struct buffer name = {0};
    const char *service =
        options->service ?: setting_from_environment("PYROSCOPE_APPLICATION_NAME") ?: program;
    add_word(&name, text_of(service), "-./");
    buffer_add_char(&name, '{');
    if (options->version)
        add_label(&name, TEXT("version"), options->version);
    vector_each (tag, &options->tags) {
        if (isdigit((unsigned char)**tag) || starts_with(*tag, "__"))
            return error_new("a tag's key cannot begin with a digit or __, as in %s", *tag);
        add_label(&name, tag_key(*tag), tag_value(*tag));
    }
    buffer_add_text(&destination->identity, buffer_text(&name));
    return NULL;
}

struct parts {
    const struct destination *destination;
    const struct sent_piece *piece;
    struct upload_sink sink;
    unsigned sent;
};

/* Of two profiles with one time and the same labels, Pyroscope shows one. So parts are labelled. */
static struct error *send_part(struct parts *parts, struct text message)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_add_text(&name, buffer_text(&parts->destination->identity));
    if (parts->sent++) {
        AUTO_FREE char *number = format_string("%u", parts->sent);
        add_label(&name, TEXT("dwell_part"), number);
    }
    buffer_add_char(&name, '}');
    AUTO_BUFFER struct buffer query = {0};
    buffer_add_string(&query, "name=");
    escape_url(&query, buffer_text(&name));
    buffer_printf(&query, "&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=dwell",
                  parts->piece->begin_ns / SECOND, (parts->piece->end_ns - 1) / SECOND + 1);
    struct upload upload = {.query = buffer_release(&query),
                            .content_type = copy_string("application/octet-stream"),
                            .items = 1};
    gzip_compress(message, &upload.body);
    return parts->sink.take(parts->sink.context, &upload);
}

static struct error *send_in_parts(struct parts *parts, const struct profile *profile)
{
    AUTO_BUFFER struct buffer message = {0};
    size_t first = 0;
    size_t count = MAX_SAMPLES;
    do {
        struct profile part = *profile;
        part.samples.count = count = LESSER(count, profile->samples.count - first);
        if (first) {
            part.samples.items += first;
            part.values.items += first * profile->sample_types.count;
        }
        message.count = 0;
        proto_write(&part, &message);
        if (message.count > MAX_PROFILE_SIZE && count > 1) {
            count = GREATER(count * (MAX_PROFILE_SIZE * 7 / 8) / message.count, 1);
            continue;
        }
        TRY(send_part(parts, buffer_text(&message)));
        first += count;
        count = message.count < MAX_PROFILE_SIZE / 2 ? LESSER(2 * count, MAX_SAMPLES) : count;
    } while (first < profile->samples.count);
    return NULL;
}

struct error *pyroscope_encode(const struct destination *destination,
                               const struct sent_piece *piece, struct upload_sink sink)
{
    const struct sample_type wall = WALL_SAMPLE_TYPE;
    for (size_t i = 0; i < piece->recorded.count; i++) {
        const char *name = piece->recorded.names[i];
        /* It has no type for waits alone. Their tag `wait` tells them from CPU time. */
        if (strcmp(name, WAIT_STREAM_NAME) == 0 &&
            profile_names_has(&piece->recorded, CPU_STREAM_NAME))
            name = wall.name;
        AUTO_PROFILE struct profile profile;
        TRY(sent_piece_read(piece, name, &profile));
        service_profile_make_readable(&profile);
        TRY(send_in_parts(&(struct parts){.destination = destination, .piece = piece, .sink = sink},
                          &profile));
    }
    return NULL;
}
