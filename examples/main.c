#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "server.h"
#include "store.h"
#include "worker.h"

static bool parse_port(const char *text, uint16_t *port)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    *port = (uint16_t)number;
    return end != text && *end == '\0' && number <= UINT16_MAX;
}

static int fail(const char *action)
{
    fprintf(stderr, "bookshop: cannot %s\n", action);
    return 1;
}

static int serve_until(const sigset_t *signals, uint16_t port, dwell_http *profiles)
{
    struct MHD_Daemon *server = server_start(port, profiles);
    if (!server)
        return fail("listen on that port");
    printf("http://127.0.0.1:%u\n", MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    int received;
    sigwait(signals, &received);
    MHD_stop_daemon(server);
    return 0;
}

int main(int argc, char **argv)
{
    uint16_t port;
    if (argc != 2 || !parse_port(argv[1], &port)) {
        fputs("Usage: [DWELL_SECRET=...] bookshop PORT\nPort 0 picks a free one.\n", stderr);
        return 2;
    }

    /* Before any thread starts, so that they all inherit the mask. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    if (!store_open())
        return fail("create the store");
    if (!worker_start())
        return fail("start the worker");
    dwell_http_options options = {.size = sizeof options, .secret = getenv("DWELL_SECRET")};
    dwell_http *profiles = dwell_http_create(&options);

    int status = serve_until(&signals, port, profiles);

    dwell_http_destroy(profiles);
    worker_stop();
    store_close();
    return status;
}
