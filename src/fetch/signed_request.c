#include "fetch/signed_request.h"

#include <dwell_http.h>

#include "base/clock.h"
#include "base/curl.h"
#include "http/token.h"

struct transfer {
    CURL *handle;
    CURLU *url;
    struct curl_slist *headers;
    struct buffer reply_headers;
    struct output *body;
    struct signed_reply *reply;
};

static void transfer_deinit(struct transfer *transfer)
{
    curl.destroy(transfer->handle);
    curl.destroy_url(transfer->url);
    curl.free_list(transfer->headers);
    buffer_deinit(&transfer->reply_headers);
}

/* libcurl would encode these as it sends, after they were signed. */
static char *encode_non_ascii(const char *url)
{
    struct buffer encoded = {0};
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : url;
    const char *path = host + strcspn(host, "/?#");
    for (const char *at = url; *at; at++)
        buffer_printf(&encoded, at >= path && *at & 0x80 ? "%%%02x" : "%c", (unsigned char)*at);
    return buffer_release(&encoded);
}

static struct error *parse_url(struct transfer *transfer, const char *url, char **target)
{
    AUTO_FREE char *encoded = encode_non_ascii(url);
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *query = NULL;
    if (curl.set_url(transfer->url, CURLUPART_URL, encoded, CURLU_GUESS_SCHEME) ||
        curl.get_url(transfer->url, CURLUPART_PATH, &path, 0))
        return error_new("it is not a URL");
    curl.get_url(transfer->url, CURLUPART_QUERY, &query, 0);
    /* Releases of libcurl differ on whether a bare "?" is sent. */
    if (!query || !*query)
        curl.set_url(transfer->url, CURLUPART_QUERY, NULL, 0);
    *target = query && *query ? format_string("%s?%s", path, query) : copy_string(path);
    return NULL;
}

static void add_header(struct transfer *transfer, const char *line)
{
    if (!(transfer->headers = curl.append(transfer->headers, line)))
        memory_exhausted();
}

static struct error *add_headers(struct transfer *transfer, const struct signed_request *request,
                                 const char *method, const char *target)
{
    struct token_key key;
    char token[TOKEN_TEXT_SIZE];
    if (!token_derive_key(&key, request->secret))
        return error_new("libsodium cannot start");
    token_create(&key, method, target, token);
    AUTO_FREE char *line = format_string(DWELL_HTTP_HEADER ": %s", token);
    add_header(transfer, line);
    vector_each (header, &request->headers)
        add_header(transfer, *header);
    /* A server that refused the expectation would be sent the request a second time. */
    add_header(transfer, "Expect:");
    return NULL;
}

static size_t receive(const char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    transfer->reply->body_size += size * count;
    if (transfer->body)
        buffer_add(&transfer->body->pending, bytes, size * count);
    return !transfer->body || output_flow(transfer->body) ? size * count : 0;
}

static void read_reply(CURL *handle, const struct buffer *headers, struct signed_reply *reply)
{
    curl.get(handle, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->profile = http_headers_copy_value(headers, DWELL_HTTP_HEADER);
    reply->location = http_headers_copy_value(headers, "Location");
    AUTO_FREE char *date = http_headers_copy_value(headers, "Date");
    time_t theirs = date ? curl.parse_date(date, NULL) : -1;
    reply->clock_ahead_s = theirs < 0 ? 0 : time(NULL) - theirs;
}

struct error *signed_request_send(const struct signed_request *request, struct output *body,
                                  struct signed_reply *reply)
{
    TRY(curl_load());
    CLEANUP(transfer_deinit)
    struct transfer transfer = {
        .handle = http_client_create((struct tls_settings){.authority_file = request->ca_file}),
        .url = url_create(),
        .body = body,
        .reply = reply,
    };
    CURL *handle = transfer.handle;
    const char *method = request->method ? request->method : request->has_body ? "POST" : "GET";
    AUTO_FREE char *target = NULL;
    TRY(parse_url(&transfer, request->url, &target));
    TRY(add_headers(&transfer, request, method, target));
    char failure[CURL_ERROR_SIZE] = "";
    AUTO_FREE char *url = url_copy_part(transfer.url, CURLUPART_URL, 0);
    http_client_set_url(handle, url ?: "");
    curl.set(handle, CURLOPT_HTTPHEADER, transfer.headers);
    curl.set(handle, CURLOPT_TIMEOUT_MS,
             (long)((request->timeout_ns + MILLISECOND - 1) / MILLISECOND));
    curl.set(handle, CURLOPT_ERRORBUFFER, failure);
    curl.set(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.set(handle, CURLOPT_WRITEDATA, &transfer);
    http_client_keep_headers(handle, &transfer.reply_headers);
    if (request->has_body) {
        curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.count);
        curl.set(handle, CURLOPT_POSTFIELDS, buffer_text(&request->body).start);
    }
    if (strcmp(method, "HEAD") == 0)
        curl.set(handle, CURLOPT_NOBODY, 1L);
    curl.set(handle, CURLOPT_CUSTOMREQUEST, method);
    CURLcode result = curl.perform(handle);
    if (body && body->error)
        return TAKE(body->error);
    if (result != CURLE_OK)
        return error_new("%s", *failure ? failure : curl.describe(result));
    read_reply(handle, &transfer.reply_headers, reply);
    return NULL;
}

void signed_reply_deinit(struct signed_reply *reply)
{
    free(reply->profile);
    free(reply->location);
}
