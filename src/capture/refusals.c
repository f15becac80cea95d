#include "capture/refusals.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/collector.h"
#include "capture/preloading.h"
#include "wire/gate.h"

/* Any local user can connect, and must be able neither to use up descriptors nor to keep us here.
 */
enum {
    MAX_SILENT_CONNECTIONS = 64,
    MAX_CONNECTIONS_A_DRAIN = SOMAXCONN,
};

/* A build in a musl system runs hundreds, which would crowd out every other warning. */
enum {
    MAX_NAMED_PROGRAMS = 10
};

struct error *refusals_listen(struct refusals *refusals, const char *session)
{
    if (refusals->session)
        return NULL;
    refusals->session = copy_string(session);
    refusals->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct refusal_address address = refusal_address_of(session);
    if (refusals->listener < 0 || bind(refusals->listener, (void *)&address, sizeof address) != 0 ||
        listen(refusals->listener, SOMAXCONN) != 0)
        return error_from_errno("programs that cannot load dwell's library will not be named");
    return NULL;
}

static uint64_t key_of(const char *program)
{
    return hash_bytes(path_base(program), strlen(path_base(program)));
}

bool refusals_has_explained(const struct refusals *refusals, const char *program)
{
    return map_find(&refusals->explained, key_of(program));
}

void refusals_explain(struct collector *collector, pid_t pid, const char *program,
                      const char *cause)
{
    struct refusals *refusals = &collector->refusals;
    const char *missing[3];
    size_t count = 0;
    if (refusals->costs_cpu_samples)
        missing[count++] = "CPU samples";
    if (collector->heap_period)
        missing[count++] = "heap samples";
    if (refusals->costs_calls && !(pid && pid == refusals->injected))
        missing[count++] = "calls";
    if (!count)
        return;
    AUTO_BUFFER struct buffer notice = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&notice, "%s%s", i ? " or " : "no ", missing[i]);
    collector->heap_was_explained = true;
    if (refusals->explained.count == MAX_NAMED_PROGRAMS &&
        !refusals_has_explained(refusals, program)) {
        buffer_add_string(&notice, " from more programs than those named, which cannot load "
                                   "dwell's library either");
        collector_notice(collector, buffer_string(&notice));
        return;
    }
    buffer_printf(&notice, " from %s: it %s, so dwell's library cannot be loaded into it",
                  path_base(program), cause);
    if (refusals->costs_cpu_samples)
        buffer_add_string(&notice, "; its time shows as " FRAME_UNSAMPLED
                                   ", as only perf events can sample it");
    collector_notice(collector, buffer_string(&notice));
    map_insert(&refusals->explained, key_of(program));
}

/* To free; NULL for a cause that we do not know. */
static char *describe_cause(const struct refusal_packet *packet)
{
    switch (packet->cause) {
    case REFUSAL_32_BIT:
        return copy_string(preloading_obstacle_text(OBSTACLE_32_BIT));
    case REFUSAL_MUSL:
        return copy_string(preloading_obstacle_text(OBSTACLE_MUSL));
    case REFUSAL_GLIBC:
        return strverscmp(packet->glibc_version, OLDEST_GLIBC) < 0
                   ? format_string("runs with glibc %s, which is older than " OLDEST_GLIBC,
                                   packet->glibc_version)
                   : copy_string("may not read all of dwell's files, or is out of address space");
    case REFUSAL_OTHER_LIBC:
        return copy_string("is not linked with glibc");
    case REFUSAL_UNREADABLE:
        return copy_string("runs as a user, or in a root folder, that cannot reach dwell's files");
    default:
        return NULL;
    }
}

#define TERMINATE(field) ((field)[sizeof(field) - 1] = '\0')

bool refusal_parse(const void *bytes, size_t size, const char *session, char **program,
                   char **cause)
{
    struct refusal_packet packet;
    if (size != sizeof packet)
        return false;
    memcpy(&packet, bytes, size);
    TERMINATE(packet.glibc_version);
    TERMINATE(packet.executable);
    TERMINATE(packet.invoked_as);
    if (strncmp(packet.session, session, sizeof packet.session - 1) != 0 ||
        !(*cause = describe_cause(&packet)))
        return false;
    /* musl's loader is its libc.so. */
    bool is_loader = starts_with(packet.executable, "ld-") || !strcmp(packet.executable, "libc.so");
    *program =
        copy_string(is_loader || !*packet.executable ? packet.invoked_as : packet.executable);
    return true;
}

/* Closes the connection, unless its packet is still to come: then it returns false. */
static bool receive(struct collector *collector, int connection)
{
    struct refusal_packet packet;
    ssize_t size = recv(connection, &packet, sizeof packet, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return false;
    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    close(connection);
    AUTO_FREE char *program = NULL;
    AUTO_FREE char *cause = NULL;
    if (size > 0 &&
        refusal_parse(&packet, (size_t)size, collector->refusals.session, &program, &cause))
        refusals_explain(collector, peer.pid, program, cause);
    return true;
}

void refusals_drain(struct collector *collector)
{
    struct refusals *refusals = &collector->refusals;
    if (!refusals->session)
        return;
    size_t kept = 0;
    vector_each (connection, &refusals->connections)
        if (!receive(collector, *connection))
            refusals->connections.items[kept++] = *connection;
    refusals->connections.count = kept;
    for (int i = 0; i < MAX_CONNECTIONS_A_DRAIN; i++) {
        int connection = accept4(refusals->listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            return;
        if (receive(collector, connection))
            continue;
        if (refusals->connections.count < MAX_SILENT_CONNECTIONS)
            vector_push(&refusals->connections, connection);
        else
            close(connection);
    }
}

void refusals_deinit(struct refusals *refusals)
{
    if (refusals->session)
        close_pointee(&refusals->listener);
    vector_each (connection, &refusals->connections)
        close(*connection);
    vector_free(&refusals->connections);
    map_deinit(&refusals->explained);
    free(refusals->session);
}
