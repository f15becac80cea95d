#include "runtime/gate/gate_report.h"

#include "runtime/gate/gate_calls.h"

enum {
    LONGEST_PATH = 4096
};

static const char *find_session(char *const *environment)
{
    for (; environment && *environment; environment++) {
        const char *wanted = "DWELL_SESSION=";
        const char *rest = *environment;
        for (; *wanted && *wanted == *rest; wanted++)
            rest++;
        if (!*wanted)
            return rest;
    }
    return NULL;
}

/* The field must already be zeroed, which terminates the text. */
static void copy_text(char *field, size_t size, const char *text)
{
    for (size_t i = 0; text && text[i] && i < size - 1; i++)
        field[i] = text[i];
}

static const char *without_folder(const char *path)
{
    for (const char *at = path; at && *at; at++)
        if (*at == '/')
            path = at + 1;
    return path;
}

/* Out of line, so that only a process that is starting, on its main stack, needs the buffer. */
__attribute__((noinline)) static void copy_own_executable(struct refusal_packet *packet)
{
    char path[LONGEST_PATH] = "";
    gate_system_call(SYS_readlinkat, CURRENT_FOLDER, (long)"/proc/self/exe", (long)path,
                     sizeof path - 1);
    copy_text(packet->executable, sizeof packet->executable, without_folder(path));
}

void gate_report(char *const *environment, struct refusal refusal)
{
    const char *session = find_session(environment);
    if (!session)
        return;
    struct refusal_packet packet = {.cause = refusal.cause};
    copy_text(packet.session, sizeof packet.session, session);
    copy_text(packet.glibc_version, sizeof packet.glibc_version, refusal.glibc_version);
    copy_text(packet.invoked_as, sizeof packet.invoked_as, without_folder(refusal.invoked_as));
    if (refusal.executable)
        copy_text(packet.executable, sizeof packet.executable, without_folder(refusal.executable));
    else
        copy_own_executable(&packet);

    struct refusal_address address = refusal_address_of(session);
    long socket = gate_system_call(SYS_socket, address.family, NONBLOCKING_PACKET_SOCKET, 0, 0);
    if (socket < 0)
        return;
    if (gate_system_call(SYS_connect, socket, (long)&address, sizeof address, 0) == 0)
        gate_system_call(SYS_sendto, socket, (long)&packet, sizeof packet, SEND_WITHOUT_SIGPIPE);
    gate_system_call(SYS_close, socket, 0, 0, 0);
}
