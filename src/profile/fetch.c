#include "profile/fetch.h"

#include <ctype.h>
#include <dwell.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/curl.h"
#include "base/file.h"
#include "base/scan.h"
#include "profile/formats/proto.h"

#define INSECURE_SCHEME "https+insecure://"

enum {
    DEFAULT_TIMEOUT = 60,
    TIMEOUT_MARGIN = 5,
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

static void destroy_handle(CURL **handle)
{
    curl.destroy(*handle);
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

    CLEANUP(destroy_handle) CURL *handle = curl.create();
    if (!handle)
        memory_exhausted();
    char failure[CURL_ERROR_SIZE] = "";
    long verifies = !starts_with(source, INSECURE_SCHEME);
    curl.set(handle, CURLOPT_URL, url);
    curl.set(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.set(handle, CURLOPT_USERAGENT, "dwell/" DWELL_VERSION);
    curl.set(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(handle, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl.set(handle, CURLOPT_TIMEOUT, (long)timeout);
    curl.set(handle, CURLOPT_NOSIGNAL, 1L);
    curl.set(handle, CURLOPT_ERRORBUFFER, failure);
    curl.set(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.set(handle, CURLOPT_WRITEDATA, body);
    curl.set(handle, CURLOPT_SSL_VERIFYPEER, verifies);
    curl.set(handle, CURLOPT_SSL_VERIFYHOST, verifies * 2);
    curl.set(handle, CURLOPT_SSLCERT, options->tls_cert);
    curl.set(handle, CURLOPT_SSLKEY, options->tls_key);
    if (options->tls_ca)
        curl.set(handle, CURLOPT_CAINFO, options->tls_ca);

    CURLcode result = curl.perform(handle);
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
