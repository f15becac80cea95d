/* Grafana Pyroscope's /ingest. It takes each profile as one kind, so CPU and heap go apart. */
#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/escape.h"
#include "export/fleet/protocols.h"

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
    if (vector_last(name) != '{')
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
    buffer_add_char(&name, '}');
    escape_url(&destination->identity, buffer_text(&name));
    return NULL;
}

struct error *pyroscope_encode(const struct destination *destination,
                               const struct sent_piece *piece, struct upload_sink sink)
{
    for (size_t i = 0; i < piece->recorded.count; i++) {
        struct upload upload = {
            .query = format_string("name=%.*s&from=%" PRId64 "&until=%" PRId64
                                   "&format=pprof&spyName=dwell",
                                   TEXT_ARGS(buffer_text(&destination->identity)),
                                   piece->begin_ns / SECOND, (piece->end_ns - 1) / SECOND + 1),
            .content_type = copy_string("application/octet-stream"),
            .items = 1};
        buffer_add_text(&upload.body, buffer_text(&piece->profiles[i]));
        TRY(sink.take(sink.context, &upload));
    }
    return NULL;
}
