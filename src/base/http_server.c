#include "base/http_server.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/http_access.h"
#include "base/loopback.h"
#include "base/quantity.h"

#define LIBRARY "libmicrohttpd.so.12"
#define LAST_REPLIES_NS (5 * SECOND)
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define CONTENT_POLICY \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

enum {
    MAX_CONNECTIONS = 64,
    IDLE_SECONDS = 60,
    REQUEST_MEMORY = 256 << 10, /* bounds the URL and the headers */
};

/* Loaded on first use, as its TLS libraries would slow the start of every command. */
static struct library_functions {
    __typeof__(MHD_start_daemon) *start;
    __typeof__(MHD_stop_daemon) *stop;
    __typeof__(MHD_lookup_connection_value) *look_up;
    __typeof__(MHD_create_response_from_buffer) *create_response;
    __typeof__(MHD_add_response_header) *add_header;
    __typeof__(MHD_queue_response) *queue;
    __typeof__(MHD_destroy_response) *destroy_response;
    __typeof__(MHD_get_connection_info) *get_info;
} mhd;

struct http_server {
    struct http_server_options options;
    int socket;
    char *host; /* as the user named it */
    char *url;
    bool is_local;
    struct http_access access; /* these three are zero unless it is private */
    char *secret_url;
    char *ticket_target; /* where the ticket leads */
    struct MHD_Daemon *daemon;
    atomic_int unsent_replies;
};

struct error *http_server_load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return error_new("serving HTTP needs " LIBRARY ", which cannot be loaded");
    mhd = (struct library_functions){
        .start = dlsym(library, "MHD_start_daemon"),
        .stop = dlsym(library, "MHD_stop_daemon"),
        .look_up = dlsym(library, "MHD_lookup_connection_value"),
        .create_response = dlsym(library, "MHD_create_response_from_buffer"),
        .add_header = dlsym(library, "MHD_add_response_header"),
        .queue = dlsym(library, "MHD_queue_response"),
        .destroy_response = dlsym(library, "MHD_destroy_response"),
        .get_info = dlsym(library, "MHD_get_connection_info"),
    };
    return NULL;
}

const char *http_parameter(const struct http_exchange *exchange, const char *name)
{
    return mhd.look_up(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

void http_refuse(struct http_exchange *exchange, enum http_status status, struct error *error)
{
    if (!error)
        return;
    exchange->status = status;
    exchange->content_type = PLAIN_TEXT;
    exchange->body.count = 0;
    buffer_printf(&exchange->body, "%s\n", error->message);
    error_free(error);
}

/* The host of HOST, HOST:PORT or [ADDRESS]:PORT. */
static char *host_of(const char *authority)
{
    bool is_bracketed = *authority == '[';
    return copy_prefix(authority + is_bracketed,
                       strcspn(authority + is_bracketed, is_bracketed ? "]" : ":"));
}

/* Another site's page can reach us under a name of its own, if its DNS points that name here. */
static bool is_our_host(const struct http_server *server, const char *header)
{
    if (server->options.has_other_names && !server->is_local)
        return true;
    AUTO_FREE char *host = host_of(header ?: "");
    char machine[NI_MAXHOST] = "";
    struct in6_addr address;
    gethostname(machine, sizeof machine - 1);
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1 ||
           strcasecmp(host, "localhost") == 0 || strcasecmp(host, server->host) == 0 ||
           (!server->is_local && strcasecmp(host, machine) == 0);
}

static enum MHD_Result reply(struct http_exchange *exchange)
{
    static const struct {
        const char *name;
        const char *value;
    } always[] = {
        {"Content-Security-Policy", CONTENT_POLICY},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
    };
    size_t size = exchange->body.count;
    struct MHD_Response *response =
        mhd.create_response(size, buffer_release(&exchange->body), MHD_RESPMEM_MUST_FREE);
    if (!response)
        memory_exhausted();
    mhd.add_header(response, "Content-Type", exchange->content_type);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        mhd.add_header(response, always[i].name, always[i].value);
    for (const char *const *header = exchange->headers; header && *header; header += 2)
        mhd.add_header(response, header[0], header[1]);
    enum MHD_Result result = mhd.queue(exchange->connection, exchange->status, response);
    mhd.destroy_response(response);
    return result;
}

/* The location has no host or port, as a tunnel's are not the server's. */
static enum MHD_Result redirect(const struct http_server *server, struct http_exchange *exchange,
                                const char *page)
{
    AUTO_FREE char *location = format_string("%s%s", server->access.secret, page);
    const char *const headers[] = {"Location", location, NULL};
    struct http_exchange redirection = *exchange;
    redirection.status = HTTP_SEE_OTHER;
    redirection.headers = headers;
    return reply(&redirection);
}

static struct admission admit(struct http_server *server, const struct http_exchange *exchange)
{
    if (!server->options.is_private)
        return (struct admission){.verdict = ACCESS_ADMITTED, .path = exchange->path};
    int connection =
        mhd.get_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return http_access_admit(&server->access, connection, exchange->path);
}

static void turn_away(const struct http_server *server, struct http_exchange *exchange, uid_t user)
{
    bool needs_secret = server->access.needs_secret;
    if (!needs_secret && user != UNKNOWN_USER && server->options.on_refusal)
        server->options.on_refusal(user, server->secret_url);
    http_refuse(exchange, HTTP_FORBIDDEN,
                needs_secret
                    ? error_new("this needs the whole URL that dwell printed, with its secret")
                    : error_new("this is only for the user who started dwell; if that is you, "
                                "see what dwell has printed"));
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    (void)version, (void)upload;
    struct http_server *server = context;
    bool is_get = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    /* A reply to the first call, which comes before any body, would close the connection. */
    if (is_get && (!*state || *upload_size)) {
        server->unsent_replies += !*state;
        *state = server;
        *upload_size = 0;
        return MHD_YES;
    }
    struct http_exchange exchange = {
        .path = path, .connection = connection, .status = HTTP_OK, .content_type = PLAIN_TEXT};
    if (!is_get) {
        exchange.headers = (const char *const[]){"Allow", "GET, HEAD", NULL};
        http_refuse(&exchange, HTTP_METHOD_NOT_ALLOWED, error_new("only GET is answered"));
        return reply(&exchange);
    }
    struct admission admission = admit(server, &exchange);
    if (admission.verdict == ACCESS_REFUSED) {
        turn_away(server, &exchange, admission.user);
    } else if (!is_our_host(server, mhd.look_up(connection, MHD_HEADER_KIND, "Host"))) {
        http_refuse(
            &exchange, HTTP_FORBIDDEN,
            error_new("the Host header names another host; use %s", http_server_url(server)));
    } else if (admission.verdict == ACCESS_REDEEMED) {
        return redirect(server, &exchange, server->ticket_target ?: "/");
    } else if (server->options.is_private && *path && !*admission.path) {
        /* Without a slash after the secret, relative links would drop it. */
        return redirect(server, &exchange, "/");
    } else {
        exchange.path = admission.path;
        server->options.answer(server->options.context, &exchange);
    }
    return reply(&exchange);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)connection, (void)code;
    ((struct http_server *)context)->unsent_replies -= *state != NULL;
}

static struct error *listen_at(struct http_server *server, const struct addrinfo *address)
{
    server->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (server->socket < 0 ||
        setsockopt(server->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(server->socket, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(server->socket, SOMAXCONN) != 0 ||
        getsockname(server->socket, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_from_errno("cannot listen at %s", server->options.address);
    server->is_local = address_is_loopback((struct sockaddr *)&bound);
    server->url = format_string(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return NULL;
}

static struct error *bind_address(struct http_server *server)
{
    const char *address = server->options.address;
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    int64_t number;
    TRY(error_wrap(parse_integer(port, 0, UINT16_MAX, &number),
                   "\"%s\" is neither PORT nor HOST:PORT", address));
    server->host = host_of(colon && colon != address ? address : "127.0.0.1");
    /* Most clients that are given "localhost" try this one. */
    const char *name = strcmp(server->host, "localhost") == 0 ? "127.0.0.1" : server->host;
    struct addrinfo *found;
    int failure = getaddrinfo(name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return error_new("cannot listen at %s: %s", address, gai_strerror(failure));
    struct error *error = listen_at(server, found);
    freeaddrinfo(found);
    return error;
}

static struct error *set_up_access(struct http_server *server)
{
    if (!server->options.is_private)
        return NULL;
    TRY(http_access_init(&server->access, server->socket, server->is_local));
    server->secret_url = format_string("%s%s", server->url, server->access.secret);
    return NULL;
}

struct error *http_server_create(const struct http_server_options *options,
                                 struct http_server **result)
{
    struct http_server *server = must_calloc(1, sizeof *server);
    *server = (struct http_server){*options, .socket = -1};
    struct error *error = bind_address(server) ?: set_up_access(server) ?: http_server_load();
    if (error)
        http_server_destroy(TAKE(server));
    *result = server;
    return error;
}

struct error *http_server_start(struct http_server *server)
{
    server->daemon = mhd.start(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, server->socket, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_MEMORY, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, server, MHD_OPTION_END);
    return server->daemon ? NULL : error_new("cannot start serving at %s", server->url);
}

const char *http_server_url(const struct http_server *server)
{
    return server->access.needs_secret ? server->secret_url : server->url;
}

bool http_server_needs_secret(const struct http_server *server)
{
    return server->access.needs_secret;
}

char *http_server_browser_url(struct http_server *server, const char *page)
{
    if (!server->access.needs_secret)
        return format_string("%s%s", server->url, page);
    if (server->access.owner == UNKNOWN_USER)
        return NULL;
    server->ticket_target = copy_string(page);
    return format_string("%s%s", server->url, server->access.ticket);
}

void http_server_destroy(struct http_server *server)
{
    if (!server)
        return;
    for (int64_t deadline = monotonic_ns() + LAST_REPLIES_NS;
         server->unsent_replies && monotonic_ns() < deadline;)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    if (server->daemon)
        mhd.stop(server->daemon);
    else if (server->socket >= 0)
        close(server->socket);
    free(server->host);
    free(server->url);
    free(server->secret_url);
    free(server->ticket_target);
    free(server);
}
