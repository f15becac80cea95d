#include "capture/waits/socket_names.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scan.h"
#include "recording/waits.h"

enum {
    MAX_KNOWN = 1 << 16,
    LARGEST_TABLE = 256 << 20,
    /* Lookups take at most one part in this many of a processor. */
    TIME_SHARE = 200,
    HEX_DIGITS_IN_WORD = 8,
    FIELDS_BEFORE_INODE = 5, /* after the state: queues, timer, retransmits, uid, timeouts */
};

struct lookup {
    struct job job;
    struct socket_names *sockets;
    wanted_socket_vector wanted;
    int64_t cpu_ns;
};

/* "0100007F:1538". The address is printed as 32-bit words in the machine's byte order. */
static char *format_endpoint(struct text field, bool *has_port)
{
    struct text address, port_text;
    struct in6_addr bytes = {0};
    uint64_t port, word;
    if (!text_split(field, ":", &address, &port_text) || !scan_hex(&port_text, &port) ||
        (address.length != HEX_DIGITS_IN_WORD && address.length != 2 * sizeof bytes))
        return NULL;
    for (size_t i = 0; i < address.length / HEX_DIGITS_IN_WORD; i++) {
        struct text digits = {address.start + i * HEX_DIGITS_IN_WORD, HEX_DIGITS_IN_WORD};
        bytes.s6_addr32[i] = scan_hex(&digits, &word) ? (uint32_t)word : 0;
    }
    bool is_mapped = IN6_IS_ADDR_V4MAPPED(&bytes);
    bool is_ipv4 = is_mapped || address.length == HEX_DIGITS_IN_WORD;
    char text[INET6_ADDRSTRLEN];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &bytes.s6_addr32[is_mapped ? 3 : 0], text, sizeof text);
    *has_port = port;
    return format_string(is_ipv4 ? "%s:%u" : "[%s]:%u", text, (unsigned)port);
}

/* "SLOT: LOCAL REMOTE STATE QUEUES TIMER RETRANSMITS UID TIMEOUTS INODE ..." */
char *socket_line_name(struct text line, uint64_t *inode)
{
    scan_word(&line);
    struct text local = scan_word(&line);
    struct text remote = scan_word(&line);
    for (int i = 0; i <= FIELDS_BEFORE_INODE; i++)
        scan_word(&line);
    int64_t number;
    if (!scan_integer(&line, &number))
        return NULL;
    *inode = (uint64_t)number;
    bool has_peer = false;
    AUTO_FREE char *peer = format_endpoint(remote, &has_peer);
    if (has_peer)
        return TAKE(peer);
    AUTO_FREE char *own = format_endpoint(local, &has_peer);
    return own ? format_string(ON_LISTENER "%s", own) : NULL;
}

/* It answers for every wanted socket that is in the table. */
static void search_table(struct lookup *lookup, pid_t tid, const char *table)
{
    CLEANUP(map_deinit) struct map unnamed = {0};
    vector_each (wanted, &lookup->wanted)
        if (!wanted->name)
            map_insert(&unnamed, wanted->inode)->pointer = wanted;
    AUTO_FREE char *path = format_string("/proc/%d/net/%s", tid, table);
    AUTO_BUFFER struct buffer contents = {0};
    read_file(path, LARGEST_TABLE, &contents);
    for (struct lines lines = lines_of(buffer_text(&contents)); lines_next(&lines);) {
        uint64_t inode = 0;
        AUTO_FREE char *name = socket_line_name(lines.line, &inode);
        struct wanted_socket *wanted = map_pointer(&unnamed, inode);
        if (wanted && !wanted->name)
            wanted->name = TAKE(name);
    }
}

struct unix_socket {
    char *path; /* or NULL */
    uint32_t peer;
    bool is_listening;
};

/* sock_diag(7) sees only dwell's own network namespace. */
static struct unix_socket ask_about_unix_socket(uint32_t inode)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {.header = {.nlmsg_len = sizeof request,
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST},
                 .body = {.sdiag_family = AF_UNIX,
                          .udiag_states = UINT32_MAX,
                          .udiag_ino = inode,
                          .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                          .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attributes[128];
    } reply;
    struct unix_socket found = {0};
    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0 || send(netlink, &request, sizeof request, 0) != sizeof request)
        return found;
    ssize_t left = recv(netlink, &reply, sizeof reply, MSG_DONTWAIT) -
                   (ssize_t)offsetof(__typeof__(reply), attributes);
    if (left < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return found;
    found.is_listening = reply.body.udiag_state == TCP_LISTEN;
    for (struct rtattr *at = reply.attributes; RTA_OK(at, left); at = RTA_NEXT(at, left)) {
        char *data = RTA_DATA(at);
        if (at->rta_type == UNIX_DIAG_PEER)
            memcpy(&found.peer, data, sizeof found.peer);
        if (at->rta_type != UNIX_DIAG_NAME || found.path || !RTA_PAYLOAD(at))
            continue;
        *data = (char)(*data ?: '@'); /* an abstract name */
        found.path = copy_prefix(data, strnlen(data, RTA_PAYLOAD(at)));
    }
    return found;
}

/* Of a connection's two ends, only the server's has the path. */
static char *name_unix_socket(uint64_t inode)
{
    struct unix_socket own = ask_about_unix_socket((uint32_t)inode);
    AUTO_FREE char *own_path = own.path;
    if (own.is_listening)
        return format_string(ON_LISTENER "%s", own_path ?: "a Unix socket");
    char *peer_path = own.peer ? ask_about_unix_socket(own.peer).path : NULL;
    return peer_path ?: TAKE(own_path);
}

static void look_up(struct job *job)
{
    static const char *const tables[][2] = {
        {"TCP", "tcp"}, {"TCPv6", "tcp6"}, {"UDP", "udp"}, {"UDPv6", "udp6"}};
    struct lookup *lookup = (struct lookup *)job;
    CLEANUP(map_deinit) struct map searched = {0}; /* pairs of a network namespace and a table */
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    vector_each (wanted, &lookup->wanted) {
        AUTO_FREE char *link = format_string("/proc/%d/fd/%d", wanted->tid, wanted->descriptor);
        AUTO_FREE char *network = format_string("/proc/%d/ns/net", wanted->tid);
        char protocol[32] = "";
        struct stat status;
        if (wanted->name ||
            getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1) < 0 ||
            stat(network, &status) != 0)
            continue;
        if (starts_with(protocol, "UNIX"))
            wanted->name = name_unix_socket(wanted->inode);
        for (uint32_t i = 0; i < COUNT_OF(tables); i++)
            if (strcmp(protocol, tables[i][0]) == 0 &&
                !map_insert(&searched, map_key_pair((uint32_t)status.st_ino, i))->number++)
                search_table(lookup, wanted->tid, tables[i][1]);
    }
    lookup->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void forget_names(struct socket_names *sockets)
{
    map_each (entry, &sockets->names)
        free(entry->pointer);
    map_deinit(&sockets->names);
}

static void take_answers(struct job *job)
{
    struct lookup *lookup = (struct lookup *)job;
    struct socket_names *sockets = lookup->sockets;
    if (sockets->names.count > MAX_KNOWN)
        forget_names(sockets);
    vector_each (wanted, &lookup->wanted) {
        struct map_entry *entry = map_insert(&sockets->names, wanted->inode);
        free(entry->pointer);
        entry->pointer = wanted->name;
    }
    /* What was not spent in the last seconds may be spent at once, as when a program starts. */
    sockets->next_lookup_ns =
        GREATER(sockets->next_lookup_ns, monotonic_ns() - 2 * SECOND) + TIME_SHARE * lookup->cpu_ns;
    vector_free(&lookup->wanted);
    free(lookup);
}

void socket_names_ask(struct socket_names *sockets, uint64_t inode, pid_t tid, int descriptor)
{
    if (map_find(&sockets->names, inode) || sockets->wanted.count == MAX_KNOWN)
        return;
    map_insert(&sockets->names, inode);
    vector_push(&sockets->wanted, {.inode = inode, .tid = tid, .descriptor = descriptor});
}

const char *socket_names_find(const struct socket_names *sockets, uint64_t inode)
{
    return map_pointer(&sockets->names, inode);
}

static void start_lookup(struct socket_names *sockets)
{
    if (!sockets->wanted.count)
        return;
    struct lookup *lookup = must_malloc(sizeof *lookup);
    *lookup = (struct lookup){.job = {.work = look_up, .conclude = take_answers},
                              .sockets = sockets,
                              .wanted = sockets->wanted};
    sockets->wanted = (wanted_socket_vector){0};
    worker_submit(&sockets->worker, &lookup->job);
}

void socket_names_advance(struct socket_names *sockets)
{
    worker_poll(&sockets->worker);
    if (worker_is_idle(&sockets->worker) && monotonic_ns() >= sockets->next_lookup_ns)
        start_lookup(sockets);
}

void socket_names_finish(struct socket_names *sockets)
{
    start_lookup(sockets);
    worker_finish(&sockets->worker);
}

void socket_names_deinit(struct socket_names *sockets)
{
    worker_finish(&sockets->worker);
    forget_names(sockets);
    vector_free(&sockets->wanted);
}
