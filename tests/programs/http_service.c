/*
 * http_service [workers=N] [nonces=N] [header_bytes=N] [hides_refusals=1]
 *
 * A server with no server library. Each forked worker has a port, and their URLs are printed on one
 * line. /large makes a huge profile, and /note makes the request's body a name and a note.
 */
#include <arpa/inet.h>
#include <dwell_http.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    LARGE_NAMES = 300,
    LARGE_SPANS = 3000
};

struct message {
    char method[16];
    char target[1024];
    char *token;
    char *traceparent;
    char body[4096];
};

static void keep_header(const char *line, const char *name, char **value)
{
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) == 0 && line[length] == ':' && !*value)
        *value = strdup(line + length + 1 + strspn(line + length + 1, " "));
}

static bool receive(FILE *client, struct message *message)
{
    char line[8192];
    if (!fgets(line, sizeof line, client) ||
        sscanf(line, "%15s %1023s", message->method, message->target) != 2)
        return false;
    char *length = NULL;
    while (fgets(line, sizeof line, client) && line[0] != '\r') {
        line[strcspn(line, "\r\n")] = '\0';
        keep_header(line, DWELL_HTTP_HEADER, &message->token);
        keep_header(line, "traceparent", &message->traceparent);
        keep_header(line, "Content-Length", &length);
    }
    size_t size = length ? strtoul(length, NULL, 10) : 0;
    free(length);
    return size < sizeof message->body && fread(message->body, 1, size, client) == size;
}

static void work_a_little(void)
{
    DWELL_SCOPE("render");
    for (int i = 0; i < 2; i++) {
        dwell_span query = dwell_span_start_noted("sql", "query", "SELECT 1");
        usleep(1000);
        dwell_span_end(query);
    }
}

static void work_a_lot(void)
{
    char long_text[2001] = "";
    memset(long_text, 'x', sizeof long_text - 1);
    for (int i = 0; i < LARGE_SPANS; i++) {
        char name[32];
        snprintf(name, sizeof name, "step %d", i % LARGE_NAMES);
        dwell_span step = dwell_span_start(name);
        if (i % 100 == 0)
            dwell_span_note(step, "detail", long_text);
        dwell_span_end(step);
    }
    dwell_span slowest = dwell_span_start_noted("slowest", "detail", long_text);
    usleep(50000);
    dwell_span_end(slowest);
}

static void add_header(void *client, const char *name, const char *value)
{
    dprintf(*(int *)client, "%s: %s\r\n", name, value);
}

static void answer(dwell_http *http, int client, const struct message *message)
{
    bool is_note = strcmp(message->target, "/note") == 0;
    dwell_http_incoming incoming = {
        .size = sizeof incoming,
        .name = is_note ? message->body : "a page",
        .method = message->method,
        .target = message->target,
        .token = message->token,
        .traceparent = message->traceparent,
    };
    dwell_http_exchange exchange = dwell_http_begin(http, &incoming);
    if (is_note)
        dwell_span_end(dwell_span_start_noted(message->body, message->body, message->body));
    else if (strcmp(message->target, "/large") == 0)
        work_a_lot();
    else
        work_a_little();
    dprintf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 7\r\n");
    dwell_http_add_headers(exchange, add_header, &client);
    dprintf(client, "\r\nserved\n");
    dwell_http_end(exchange);
}

static void serve(dwell_http *http, int listener)
{
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;) {
        FILE *stream = fdopen(client, "r");
        struct message message = {0};
        if (receive(stream, &message))
            answer(http, client, &message);
        free(message.token);
        free(message.traceparent);
        fclose(stream);
    }
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 128) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        abort();
    dprintf(STDOUT_FILENO, "http://127.0.0.1:%d ", ntohs(address.sin_port));
    return listener;
}

int main(int argc, char **argv)
{
    dwell_http_options options = {.size = sizeof options, .secret = getenv("DWELL_SECRET")};
    int workers = 1;
    for (int i = 1; i < argc; i++) {
        sscanf(argv[i], "workers=%d", &workers);
        sscanf(argv[i], "nonces=%zu", &options.nonce_count);
        sscanf(argv[i], "header_bytes=%zu", &options.header_bytes);
        options.hides_refusals |= strcmp(argv[i], "hides_refusals=1") == 0;
    }
    signal(SIGPIPE, SIG_IGN);
    dwell_http *http = dwell_http_create(&options);
    int listener = listen_on_loopback();
    for (int i = 1; i < workers; i++) {
        if (fork() == 0) {
            serve(http, listener);
            return 1;
        }
        listener = listen_on_loopback();
    }
    dprintf(STDOUT_FILENO, "\n");
    serve(http, listener);
    return 1;
}
