#include "server.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "routes.h"

enum {
    THREAD_COUNT = 2
};

struct arrival {
    bool has_headers;
    char target[]; /* a token signs it as it was sent, and the handler only gets it decoded */
};

static void *note_arrival(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    (void)connection;
    size_t size = strlen(target ? target : "") + 1;
    struct arrival *arrival = calloc(1, sizeof *arrival + size);
    if (arrival && target)
        memcpy(arrival->target, target, size);
    return arrival;
}

static void forget_arrival(void *unused, struct MHD_Connection *connection, void **arrival,
                           enum MHD_RequestTerminationCode reason)
{
    (void)unused;
    (void)connection;
    (void)reason;
    free(*arrival);
    *arrival = NULL;
}

static const char *argument_for(const struct route *route, struct MHD_Connection *connection,
                                const char *path)
{
    DWELL_SCOPE("route");
    dwell_note("path", path);
    if (!route->parameter)
        return path + strlen(route->path);
    const char *value =
        MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, route->parameter);
    return value ? value : "";
}

static struct MHD_Response *response_for(const struct page *page)
{
    DWELL_SCOPE("response");
    size_t size;
    char *html = page_render(page, &size);
    if (!html)
        return NULL;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, html, MHD_RESPMEM_MUST_FREE);
    if (response)
        MHD_add_response_header(response, "Content-Type", "text/html; charset=utf-8");
    else
        free(html);
    return response;
}

static void add_header(void *response, const char *name, const char *value)
{
    MHD_add_response_header(response, name, value);
}

static enum MHD_Result answer(dwell_http *profiles, struct MHD_Connection *connection,
                              const char *method, const char *path, const char *target)
{
    const struct route *route = route_for(method, path);
    dwell_http_incoming incoming = {
        .size = sizeof incoming,
        .name = route->name,
        .method = method,
        .target = target,
        .token = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, DWELL_HTTP_HEADER),
        .traceparent = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "traceparent"),
    };
    dwell_http_exchange exchange = dwell_http_begin(profiles, &incoming);

    struct page page; /* large, so not zeroed */
    page.title = "Error";
    page.section_count = 0;
    unsigned status = route->serve(&page, argument_for(route, connection, path));
    if (status != MHD_HTTP_OK)
        page.section_count = 0;

    enum MHD_Result result = MHD_NO;
    struct MHD_Response *response = response_for(&page);
    if (response) {
        dwell_http_add_headers(exchange, add_header, response);
        result = MHD_queue_response(connection, status, response);
        MHD_destroy_response(response);
    }
    dwell_http_end(exchange);
    return result;
}

/* Called after the headers, for each piece of the body, and at the end. */
static enum MHD_Result handle(void *profiles, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **context)
{
    (void)version;
    (void)body;
    struct arrival *arrival = *context;
    if (!arrival)
        return MHD_NO;
    /* An answer before the end would close the connection. */
    if (!arrival->has_headers || *body_size > 0) {
        arrival->has_headers = true;
        *body_size = 0;
        return MHD_YES;
    }
    return answer(profiles, connection, method, path, arrival->target);
}

struct MHD_Daemon *server_start(uint16_t port, dwell_http *profiles)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    /* clang-format off */
    return MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, port, NULL, NULL,
                            handle, profiles,
                            MHD_OPTION_SOCK_ADDR, &address,
                            MHD_OPTION_THREAD_POOL_SIZE, (unsigned)THREAD_COUNT,
                            MHD_OPTION_URI_LOG_CALLBACK, note_arrival, NULL,
                            MHD_OPTION_NOTIFY_COMPLETED, forget_arrival, NULL,
                            MHD_OPTION_END);
    /* clang-format on */
}
