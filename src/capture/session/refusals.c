#include "capture/session/refusals.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/processes/preloading.h"
#include "wire/gate.h"
#include "wire/session.h"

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

#define WITHOUT_ENVIRONMENT "was started without dwell's environment"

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

static void note_explained(struct refusals *refusals, const char *program)
{
    map_insert(&refusals->explained, key_of(program));
    refusals->collector->has_named_refusal = true;
}

/* Begins a notice with what the program goes without. False if that is nothing. */
static bool list_missing(struct refusals *refusals, struct unfollowed_program program,
                         struct buffer *notice)
{
    struct collector *collector = refusals->collector;
    const char *missing[4];
    size_t count = 0;
    if (program.is_preloadable && refusals->costs_cpu_samples)
        missing[count++] = "CPU samples";
    if (program.is_preloadable && collector->heap_period)
        missing[count++] = "heap samples";
    if (program.has_spans)
        missing[count++] = "spans";
    if (program.is_preloadable && refusals->costs_calls &&
        !collector_find_injection(collector, program.pid, NULL))
        missing[count++] = "calls";
    for (size_t i = 0; i < count; i++)
        buffer_printf(notice, "%s%s", i ? " or " : "no ", missing[i]);
    collector->heap_was_explained |= program.is_preloadable;
    return count;
}

static void add_cause_and_remedy(struct buffer *notice, struct unfollowed_program program)
{
    static const char *const causes[] = {
        [UNFOLLOWED_UNKNOWN] = WITHOUT_ENVIRONMENT ", as another user, or in a sandbox",
        [UNFOLLOWED_NO_ENVIRONMENT] = WITHOUT_ENVIRONMENT,
        [UNFOLLOWED_SANDBOXED] = "was started in a sandbox from which it cannot reach dwell",
    };
    buffer_printf(notice, ": it %s (process %d); ", causes[program.cause], program.pid);
    if (program.cause != UNFOLLOWED_SANDBOXED)
        buffer_printf(notice, "pass %s" SESSION_VARIABLE " on to it, or ",
                      program.is_preloadable ? "LD_PRELOAD and " : "");
    buffer_add_string(notice, "run dwell where it is started");
}

void refusals_explain_unfollowed(struct refusals *refusals, struct unfollowed_program program)
{
    AUTO_BUFFER struct buffer notice = {0};
    /* The library's report before an exec cannot know of spans, so those may be told of later. */
    program.is_preloadable &= !refusals_has_explained(refusals, program.path);
    program.has_spans &= !map_find(&refusals->lack_spans, key_of(program.path));
    if (!list_missing(refusals, program, &notice))
        return;
    if (refusals->explained.count == MAX_NAMED_PROGRAMS &&
        !refusals_has_explained(refusals, program.path)) {
        buffer_add_string(&notice, " from more programs than those named");
    } else {
        buffer_printf(&notice, " from %s", path_base(program.path));
        add_cause_and_remedy(&notice, program);
        note_explained(refusals, program.path);
        if (program.has_spans)
            map_insert(&refusals->lack_spans, key_of(program.path));
    }
    collector_notice(refusals->collector, buffer_string(&notice));
}

void refusals_explain(struct refusals *refusals, pid_t pid, const char *program, const char *cause)
{
    AUTO_BUFFER struct buffer notice = {0};
    if (!list_missing(refusals, (struct unfollowed_program){.pid = pid, .is_preloadable = true},
                      &notice))
        return;
    if (refusals->explained.count == MAX_NAMED_PROGRAMS &&
        !refusals_has_explained(refusals, program)) {
        buffer_add_string(&notice, " from more programs than those named, which cannot load "
                                   "dwell's library either");
        collector_notice(refusals->collector, buffer_string(&notice));
        return;
    }
    buffer_printf(&notice, " from %s: it %s, so dwell's library cannot be loaded into it",
                  path_base(program), cause);
    if (refusals->costs_cpu_samples)
        buffer_add_string(&notice, "; its time shows as " FRAME_UNSAMPLED
                                   ", as only perf events can sample it");
    collector_notice(refusals->collector, buffer_string(&notice));
    note_explained(refusals, program);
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
    case REFUSAL_ENVIRONMENT:
        return copy_string(WITHOUT_ENVIRONMENT);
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
static bool receive(struct refusals *refusals, int connection)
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
    if (size <= 0 || !refusal_parse(&packet, (size_t)size, refusals->session, &program, &cause))
        return true;
    if (packet.cause == REFUSAL_ENVIRONMENT)
        refusals_explain_unfollowed(refusals,
                                    (struct unfollowed_program){.pid = peer.pid,
                                                                .path = program,
                                                                .cause = UNFOLLOWED_NO_ENVIRONMENT,
                                                                .is_preloadable = true});
    else
        refusals_explain(refusals, peer.pid, program, cause);
    return true;
}

void refusals_drain(struct refusals *refusals)
{
    if (!refusals->session)
        return;
    size_t kept = 0;
    vector_each (connection, &refusals->connections)
        if (!receive(refusals, *connection))
            refusals->connections.items[kept++] = *connection;
    refusals->connections.count = kept;
    for (int i = 0; i < MAX_CONNECTIONS_A_DRAIN; i++) {
        int connection = accept4(refusals->listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            return;
        if (receive(refusals, connection))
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
    map_deinit(&refusals->lack_spans);
    free(refusals->session);
}
