#include "profile/load/fetch.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/curl.h"
#include "base/file.h"
#include "base/scan.h"
#include "profile/formats/proto.h"

#define INSECURE_SCHEME "https+insecure://"

enum {
    DEFAULT_TIMEOUT = 60,
    TIMEOUT_MARGIN = 5,
    MAX_TIMEOUT = INT32_MAX / 1000, /* libcurl counts milliseconds in an int */
    MAX_REDIRECTS = 10,
    QUOTED_REPLY = 200
};

bool source_is_url(const char *source)
{
    if (access(source, F_OK) == 0)
        return false;
    if (starts_with(source, "http://") || starts_with(source, "https://") ||
        starts_with(source, INSECURE_SCHEME))
        return true;
    struct text host;
    struct text port;
    int64_t number;
    return text_split_last((struct text){source, strcspn(source, "/?")}, ':', &host, &port) &&
           scan_integer(&port, &number) && !port.length;
}

/* Sets the "seconds" parameter if `*seconds` is positive, and otherwise reads it. */
static char *complete_url(const char *source, int64_t *seconds)
{
    struct buffer url = {0};
    struct text rest = {source, strcspn(source, "#")};
    struct text query = TEXT("");
    if (scan_literal(&rest, INSECURE_SCHEME))
        buffer_add_string(&url, "https://");
    else if (!starts_with(source, "http://") && !starts_with(source, "https://"))
        buffer_add_string(&url, *source == ':' ? "http://localhost" : "http://");
    text_split(rest, "?", &rest, &query);
    buffer_add_text(&url, rest);
    /* As `go tool pprof` does, a bare server stands for its CPU profile. */
    const char *path = strchrnul(strstr(buffer_string(&url), "://") + strlen("://"), '/');
    if (strlen(path) <= 1)
        buffer_add_string(&url, *path ? "debug/pprof/profile" : "/debug/pprof/profile");
    char separator = '?';
    for (struct text parameter; query.length; separator = '&') {
        if (!text_split(query, "&", &parameter, &query))
            parameter = query, query.length = 0;
        struct text value = parameter;
        int64_t given;
        if (!scan_literal(&value, "seconds=") || !scan_integer(&value, &given) || given <= 0)
            buffer_printf(&url, "%c%.*s", separator, TEXT_ARGS(parameter));
        else if (*seconds <= 0)
            *seconds = LESSER(given, INT32_MAX);
    }
    if (*seconds > 0)
        buffer_printf(&url, "%cseconds=%" PRId64, strchr(buffer_string(&url), '?') ? '&' : '?',
                      *seconds);
    return buffer_release(&url);
}

static size_t receive(const char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *body = context;
    if (body->count + size * count > MAX_STREAM_SIZE)
        return 0;
    buffer_add(body, bytes, size * count);
    return size * count;
}

static char *origin_of(CURLU *url)
{
    AUTO_FREE char *scheme = url_copy_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_copy_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = url_copy_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    return format_string("%s://%s:%s", scheme ?: "", host ?: "", port ?: "");
}

/* Where a Location header leads, or NULL. A user and password go along within one origin. */
static char *resolve_location(const char *from, const char *location)
{
    CLEANUP(url_destroy) CURLU *url = url_create();
    if (curl.set_url(url, CURLUPART_URL, from, 0) != CURLUE_OK)
        return NULL;
    AUTO_FREE char *origin = origin_of(url);
    AUTO_FREE char *user = url_copy_part(url, CURLUPART_USER, 0);
    AUTO_FREE char *password = url_copy_part(url, CURLUPART_PASSWORD, 0);
    if (curl.set_url(url, CURLUPART_URL, location, CURLU_URLENCODE | CURLU_ALLOW_SPACE))
        return NULL;
    AUTO_FREE char *new_origin = origin_of(url);
    AUTO_FREE char *new_user = url_copy_part(url, CURLUPART_USER, 0);
    if (!new_user && strcasecmp(origin, new_origin) == 0) {
        curl.set_url(url, CURLUPART_USER, user, 0);
        curl.set_url(url, CURLUPART_PASSWORD, password, 0);
    }
    return url_copy_part(url, CURLUPART_URL, 0);
}

/* Follows redirections one by one, as each may lead to loopback or away from it. */
static CURLcode download(CURL *handle, const char *first_url, int64_t timeout,
                         struct buffer *headers, struct buffer *body)
{
    int64_t deadline_ms = monotonic_ns() / MILLISECOND + LESSER(timeout, MAX_TIMEOUT) * 1000;
    AUTO_FREE char *url = copy_string(first_url);
    curl.set(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.set(handle, CURLOPT_WRITEDATA, body);
    http_client_keep_headers(handle, headers);
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        body->count = 0;
        http_client_set_url(handle, url);
        curl.set(handle, CURLOPT_TIMEOUT_MS,
                 (long)GREATER(deadline_ms - monotonic_ns() / MILLISECOND, 1));
        CURLcode result = curl.perform(handle);
        long status = 0;
        curl.get(handle, CURLINFO_RESPONSE_CODE, &status);
        AUTO_FREE char *location = http_headers_copy_value(headers, "Location");
        if (result != CURLE_OK || status / 100 != 3 || !location)
            return result;
        char *next = resolve_location(url, location);
        if (!next)
            return CURLE_URL_MALFORMAT;
        free(url);
        url = next;
    }
    return CURLE_TOO_MANY_REDIRECTS;
}

struct error *fetch_url(const char *source, const struct fetch_options *options,
                        void (*announce)(const char *line), struct buffer *body)
{
    TRY(curl_load());
    int64_t seconds = options->seconds;
    AUTO_FREE char *url = complete_url(source, &seconds);
    int64_t timeout = options->timeout > 0 ? options->timeout
                      : seconds > 0        ? seconds + seconds / 2 + TIMEOUT_MARGIN
                                           : DEFAULT_TIMEOUT;
    AUTO_FREE char *announcement = format_string("fetching %s", url);
    announce(announcement);

    AUTO_BUFFER struct buffer headers = {0};
    CLEANUP(http_client_destroy)
    CURL *handle = http_client_create((struct tls_settings){
        .authority_file = options->tls_ca,
        .certificate_file = options->tls_cert,
        .private_key_file = options->tls_key,
        .skips_verification = starts_with(source, INSECURE_SCHEME),
    });
    char failure[CURL_ERROR_SIZE] = "";
    curl.set(handle, CURLOPT_ERRORBUFFER, failure);
    CURLcode result = download(handle, url, timeout, &headers, body);
    if (result == CURLE_WRITE_ERROR && !body->count)
        return error_new("the reply's headers are larger than the limit of %d MiB",
                         MAX_HEADERS_SIZE >> 20);
    if (result == CURLE_WRITE_ERROR)
        return error_new("the reply is larger than the limit of %d MiB", MAX_STREAM_SIZE >> 20);
    if (result == CURLE_OPERATION_TIMEDOUT)
        return error_new("timed out after %" PRId64 "s; -timeout sets how long to wait", timeout);
    if (result != CURLE_OK)
        return error_new("%s", *failure ? failure : curl.describe(result));
    long status = 0;
    curl.get(handle, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200)
        return error_new("the server answered with status %ld: %.*s", status,
                         TEXT_ARGS(text_head(text_trim(buffer_text(body)), QUOTED_REPLY)));
    return NULL;
}

static void add_name_part(struct buffer *prefix, const char *part)
{
    for (size_t i = 0; part[i] && i < 24; i++)
        buffer_add_char(prefix, isalnum((unsigned char)part[i]) || part[i] == '-' ? part[i] : '_');
    buffer_add_string(prefix, *part ? "." : "");
}

struct error *fetch_save_copy(const struct profile *profile, char **path)
{
    const char *folder = getenv("PPROF_TMPDIR");
    const char *home = getenv("HOME");
    AUTO_BUFFER struct buffer prefix = {0};
    if (folder && *folder)
        buffer_add_string(&prefix, folder);
    else
        buffer_printf(&prefix, "%s/pprof", home ? home : ".");
    mkdir(buffer_string(&prefix), 0700);
    buffer_add_string(&prefix, "/pprof.");
    if (profile->mappings.count)
        add_name_part(&prefix, path_base(profile_string(profile, profile->mappings.items->file)));
    for (size_t i = 0; i < LESSER(profile->sample_types.count, 6); i++)
        add_name_part(&prefix, profile_string(profile, profile->sample_types.items[i].type));
    AUTO_BUFFER struct buffer packed = {0};
    proto_write_gzipped(profile, &packed);
    return write_numbered_file(buffer_string(&prefix), ".pb.gz", buffer_text(&packed), path);
}
