#include "export/fleet/destination.h"

#include <ctype.h>
#include <strings.h>

#include "base/clock.h"
#include "base/curl.h"
#include "base/file.h"
#include "base/scan.h"

#define DEFAULT_TIMEOUT_NS (10 * SECOND)

enum {
    MAX_KEY_SIZE = 16 << 10,
    KEPT_REPLY = 64 << 10,
    QUOTED_REPLY = 600,
    LONGEST_PLAIN_WORD = 16,
    LONGEST_PLAIN_NUMBER = 9,
    LONGEST_RETRY_AFTER = 1 << 20, /* seconds */
};

const char *setting_from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static struct error *read_key(const char *path, char **key)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_file(path, MAX_KEY_SIZE, &contents))
        return error_from_errno("cannot read %s", path);
    struct lines lines = lines_of(buffer_text(&contents));
    if (!lines_next(&lines))
        return error_new("%s holds no key", path);
    *key = copy_prefix(lines.line.start, lines.line.length);
    return strlen(*key) < lines.line.length || lines_next(&lines)
               ? error_new("%s should hold the key alone, as one line of UTF-8", path)
               : NULL;
}

struct error *destination_init(struct destination *destination, const struct fleet_options *options)
{
    destination->timeout_ns = options->timeout_ns ?: DEFAULT_TIMEOUT_NS;
    TRY(curl_load());
    return options->key_file ? read_key(options->key_file, &destination->key) : NULL;
}

/* An error does not repeat the URL, which may have been given a key by mistake. */
struct error *destination_set_url(struct destination *destination, const char *url,
                                  const char *path)
{
    if (!HAS_PREFIX(url, "http://", "https://"))
        return error_new("the URL must begin with http:// or https://");
    const char *host = strstr(url, "//") + 2;
    if (memchr(host, '@', strcspn(host, "/")) || strpbrk(url, "?#"))
        return error_new("the URL can have no user, password or query: keys come from the "
                         "environment or --key-file");
    struct text base = text_of(url);
    while (*path && text_ends_with(base, "/"))
        base.length--;
    destination->url =
        format_string("%.*s%s", TEXT_ARGS(base), text_ends_with(base, path) ? "" : path);
    CLEANUP(url_destroy) CURLU *parsed = url_create();
    bool is_valid = *host && curl.set_url(parsed, CURLUPART_URL, destination->url, 0) == CURLUE_OK;
    return is_valid ? NULL : error_new("the URL is malformed");
}

struct error *destination_add_header(struct destination *destination, const char *name,
                                     const char *prefix, const char *value)
{
    if (!value)
        return NULL;
    for (const char *byte = name; *byte || byte == name; byte++)
        if (!isalnum((unsigned char)*byte) && !(*byte && strchr("!#$%&'*+-.^_`|~", *byte)))
            return error_new("a header's name is empty, or has a character that none may have");
    for (const char *byte = value; *byte; byte++)
        if (iscntrl((unsigned char)*byte))
            return error_new("the value for %s has a control character", name);
    vector_push(&destination->headers, format_string("%s: %s%s", name, prefix, value));
    destination_keep_secret(destination, value);
    return NULL;
}

void destination_keep_secret(struct destination *destination, const char *text)
{
    buffer_printf(&destination->secrets, "%s ", text);
}

void destination_deinit(struct destination *destination)
{
    if (destination->connection)
        curl.destroy(destination->connection);
    vector_each (header, &destination->headers)
        free(*header);
    vector_free(&destination->headers);
    buffer_deinit(&destination->identity);
    buffer_deinit(&destination->secrets);
    warnings_deinit(&destination->warnings);
    free(destination->url);
    free(destination->socket_path);
    free(destination->key);
}

void upload_deinit(struct upload *upload)
{
    free(upload->query);
    free(upload->content_type);
    buffer_deinit(&upload->body);
    *upload = (struct upload){0};
}

static size_t keep_reply(const char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *reply = context;
    buffer_add(reply, bytes, LESSER(size * count, KEPT_REPLY - reply->count));
    return size * count;
}

static int is_past_stop(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    int64_t stop_at_ns = ((struct destination *)context)->stop_at_ns;
    return stop_at_ns && monotonic_ns() >= stop_at_ns;
}

/* It is kept, so that its connection is. Redirects are not followed: they would carry the key. */
static CURL *connection_of(struct destination *destination)
{
    if (destination->connection)
        return destination->connection;
    CURL *handle = destination->connection = http_client_create((struct tls_settings){
        .authority_file = destination->authority_file,
        .certificate_file = destination->certificate_file,
        .private_key_file = destination->private_key_file,
    });
    curl.set(handle, CURLOPT_TIMEOUT_MS, (long)GREATER(destination->timeout_ns / MILLISECOND, 1));
    curl.set(handle, CURLOPT_WRITEFUNCTION, keep_reply);
    curl.set(handle, CURLOPT_NOPROGRESS, 0L);
    curl.set(handle, CURLOPT_XFERINFOFUNCTION, is_past_stop);
    curl.set(handle, CURLOPT_XFERINFODATA, destination);
    curl.set(handle, CURLOPT_UNIX_SOCKET_PATH, destination->socket_path);
    return handle;
}

static struct curl_slist *list_headers(const struct destination *destination,
                                       const struct upload *upload)
{
    AUTO_FREE char *type = format_string("Content-Type: %s", upload->content_type);
    struct curl_slist *list = curl.append(curl.append(NULL, type), "Expect:");
    if (upload->is_gzipped)
        list = curl.append(list, "Content-Encoding: gzip");
    vector_each (header, &destination->headers)
        list = curl.append(list, *header);
    return list;
}

/* Takes a run of letters and digits, or else one byte, off the text. */
static struct text take_word(struct text *text)
{
    size_t length = 0;
    while (length < text->length && isalnum((unsigned char)text->start[length]))
        length++;
    struct text word = {text->start, LESSER(GREATER(length, 1), text->length)};
    *text = text_between(text_end(word), text_end(*text));
    return word;
}

/* A short word or number. A key is neither, in whichever encoding a reply repeats it. */
static bool is_plain(struct text word, struct text secrets)
{
    size_t letters = 0, digits = 0;
    for (size_t i = 0; i < word.length; i++) {
        letters += (i ? islower : isalpha)((unsigned char)word.start[i]) != 0;
        digits += isdigit((unsigned char)word.start[i]) != 0;
    }
    if (!letters && !digits)
        return word.length == 1 && isascii(*word.start);
    while (secrets.length) {
        struct text secret = take_word(&secrets);
        if (secret.length == word.length && strncasecmp(secret.start, word.start, word.length) == 0)
            return false;
    }
    return letters == word.length ? letters <= LONGEST_PLAIN_WORD
                                  : digits == word.length && digits <= LONGEST_PLAIN_NUMBER;
}

static void quote_reply(const struct destination *destination, long status, struct text reply,
                        struct buffer *out)
{
    reply = text_trim(text_head(reply, QUOTED_REPLY));
    if (!destination->headers.count) {
        buffer_add_text(out, reply);
        return;
    }
    /* These say what is wrong with the data. Any other may be about the key, and hold a part. */
    if (status != 400 && status != 413 && status != 422 && status != 429)
        return;
    while (reply.length) {
        struct text word = take_word(&reply);
        buffer_add_text(out, is_plain(word, buffer_text(&destination->secrets)) ? word : TEXT("*"));
    }
}

static struct attempt judge_reply(const struct destination *destination, struct text reply)
{
    long status = 0;
    curl_off_t wait_seconds = 0;
    curl.get(destination->connection, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2)
        return (struct attempt){
            .refused_items = destination->count_refused ? destination->count_refused(reply) : 0};
    curl.get(destination->connection, CURLINFO_RETRY_AFTER, &wait_seconds);
    AUTO_BUFFER struct buffer reason = {0};
    quote_reply(destination, status, reply, &reason);
    struct text quoted = buffer_text(&reason);
    return (struct attempt){.error = error_new("%s answered %ld%s%.*s", destination->url, status,
                                               quoted.length ? ": " : "", TEXT_ARGS(quoted)),
                            .may_retry = destination->is_retried(status),
                            .retry_after_ns =
                                LESSER(GREATER(wait_seconds, 0), LONGEST_RETRY_AFTER) * SECOND};
}

struct attempt destination_post(struct destination *destination, const struct upload *upload)
{
    CURL *handle = connection_of(destination);
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_FREE char *url =
        format_string("%s%s%s", destination->url, upload->query ? "?" : "", upload->query ?: "");
    struct curl_slist *headers = list_headers(destination, upload);
    http_client_set_url(handle, url);
    curl.set(handle, CURLOPT_HTTPHEADER, headers);
    curl.set(handle, CURLOPT_POSTFIELDS, buffer_text(&upload->body).start);
    curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)upload->body.count);
    curl.set(handle, CURLOPT_WRITEDATA, &reply);
    CURLcode code = curl.perform(handle);
    curl.free_list(headers);
    if (code == CURLE_OK)
        return judge_reply(destination, buffer_text(&reply));
    const char *reason = code == CURLE_ABORTED_BY_CALLBACK ? "no answer by the end of the recording"
                                                           : curl.describe(code);
    return (struct attempt){error_new("%s: %s", destination->url, reason),
                            code != CURLE_PEER_FAILED_VERIFICATION};
}
