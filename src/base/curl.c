#include "base/curl.h"

#include <dlfcn.h>
#include <dwell.h>
#include <pthread.h>
#include <strings.h>

#include "base/loopback.h"
#include "base/scan.h"

#define LIBRARY "libcurl.so.4"

enum {
    OLDEST_VERSION = 0x075100, /* 7.81.0 */
};

struct curl_functions curl;

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return;
    __typeof__(curl_global_init) *start = dlsym(library, "curl_global_init");
    __typeof__(curl_version_info) *about = dlsym(library, "curl_version_info");
    if (start(CURL_GLOBAL_DEFAULT) == CURLE_OK &&
        about(CURLVERSION_FIRST)->version_num >= OLDEST_VERSION)
        curl = (struct curl_functions){
            .create = dlsym(library, "curl_easy_init"),
            .set = dlsym(library, "curl_easy_setopt"),
            .perform = dlsym(library, "curl_easy_perform"),
            .get = dlsym(library, "curl_easy_getinfo"),
            .describe = dlsym(library, "curl_easy_strerror"),
            .destroy = dlsym(library, "curl_easy_cleanup"),
            .append = dlsym(library, "curl_slist_append"),
            .free_list = dlsym(library, "curl_slist_free_all"),
            .create_url = dlsym(library, "curl_url"),
            .set_url = dlsym(library, "curl_url_set"),
            .get_url = dlsym(library, "curl_url_get"),
            .destroy_url = dlsym(library, "curl_url_cleanup"),
            .parse_date = dlsym(library, "curl_getdate"),
            .unescape = dlsym(library, "curl_easy_unescape"),
            .free = dlsym(library, "curl_free"),
        };
}

struct error *curl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return curl.create
               ? NULL
               : error_new("URLs need " LIBRARY " of 7.81 or later, which cannot be loaded");
}

CURLU *url_create(void)
{
    CURLU *url = curl.create_url();
    if (!url)
        memory_exhausted();
    return url;
}

char *url_copy_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    char *copy = curl.get_url(url, part, &text, flags) == CURLUE_OK ? copy_string(text) : NULL;
    curl.free(text);
    return copy;
}

void url_destroy(CURLU **url)
{
    curl.destroy_url(*url);
}

CURL *http_client_create(struct tls_settings tls)
{
    CURL *handle = curl.create();
    if (!handle)
        memory_exhausted();
    curl.set(handle, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    curl.set(handle, CURLOPT_USERAGENT, "dwell/" DWELL_VERSION);
    curl.set(handle, CURLOPT_NOSIGNAL, 1L);
    curl.set(handle, CURLOPT_SSL_VERIFYPEER, tls.skips_verification ? 0L : 1L);
    curl.set(handle, CURLOPT_SSL_VERIFYHOST, tls.skips_verification ? 0L : 2L);
    curl.set(handle, CURLOPT_SSLCERT, tls.certificate_file);
    curl.set(handle, CURLOPT_SSLKEY, tls.private_key_file);
#ifdef PORTABLE
    /* The bundled libcurl looks where Debian has the authorities. */
    static const char *const elsewhere[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; i < COUNT_OF(elsewhere) && !tls.authority_file; i++)
        tls.authority_file = access(elsewhere[i], R_OK) == 0 ? elsewhere[i] : NULL;
#endif
    if (tls.authority_file)
        curl.set(handle, CURLOPT_CAINFO, tls.authority_file);
    return handle;
}

/* libcurl's own parser finds the host, so that it is the one that libcurl would connect to. */
static bool may_use_proxy(const char *url)
{
    CLEANUP(url_destroy) CURLU *parsed = url_create();
    if (curl.set_url(parsed, CURLUPART_URL, url, CURLU_GUESS_SCHEME) != CURLUE_OK)
        return false;
    AUTO_FREE char *host = url_copy_part(parsed, CURLUPART_HOST, 0);
    if (!host)
        return false;
    host[strcspn(host, "]")] = '\0';
    return !host_is_loopback(host + (*host == '['));
}

void http_client_set_url(CURL *handle, const char *url)
{
    curl.set(handle, CURLOPT_URL, url);
    /* NULL leaves it to the environment. CURLOPT_NOPROXY would replace the user's no_proxy. */
    curl.set(handle, CURLOPT_PROXY, may_use_proxy(url) ? NULL : "");
}

/* The headers of a proxy's reply, or of an interim one, come first, each after a status line. */
static size_t receive_header(const char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *headers = context;
    struct text line = {bytes, size * count};
    if (text_starts_with(line, "HTTP/"))
        headers->count = 0;
    if (headers->count + line.length > MAX_HEADERS_SIZE)
        return 0;
    bool is_folded = headers->count && line.length && (*bytes == ' ' || *bytes == '\t');
    buffer_add_char(headers, is_folded ? ' ' : '\n');
    buffer_add_text(headers, text_trim(line));
    return line.length;
}

void http_client_keep_headers(CURL *handle, struct buffer *headers)
{
    curl.set(handle, CURLOPT_HEADERFUNCTION, receive_header);
    curl.set(handle, CURLOPT_HEADERDATA, headers);
}

char *http_headers_copy_value(const struct buffer *headers, const char *name)
{
    size_t length = strlen(name);
    for (struct lines lines = lines_of(buffer_text(headers)); lines_next(&lines);) {
        struct text line = lines.line;
        if (line.length <= length || line.start[length] != ':' ||
            strncasecmp(line.start, name, length) != 0)
            continue;
        struct text value = text_trim(text_between(line.start + length + 1, text_end(line)));
        return copy_prefix(value.start, value.length);
    }
    return NULL;
}

void http_client_destroy(CURL **handle)
{
    curl.destroy(*handle);
}
