#include "capture/waits/socket_lookup.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/scan.h"
#include "capture/processes/proc_files.h"
#include "recording/waits.h"

enum {
    LARGEST_TABLE = 256 << 20,
    LARGEST_DUMP_PART = 32 << 10,
    HEX_DIGITS_IN_WORD = 8,
    FIELDS_BEFORE_INODE = 5, /* after the state: queues, timer, retransmits, uid, timeouts */
};

static const struct socket_table {
    const char *protocol_name; /* as system.sockprotoname has it */
    const char *file;          /* in /proc/PID/net */
    uint8_t family;
    uint8_t protocol;
} tables[] = {
    {"TCP", "tcp", AF_INET, IPPROTO_TCP},
    {"TCPv6", "tcp6", AF_INET6, IPPROTO_TCP},
    {"UDP", "udp", AF_INET, IPPROTO_UDP},
    {"UDPv6", "udp6", AF_INET6, IPPROTO_UDP},
};

struct endpoint {
    struct in6_addr address; /* one of IPv4 is its first word */
    bool is_ipv4;
    uint16_t port;
};

static char *format_endpoint(const char *prefix, struct endpoint endpoint)
{
    bool is_mapped = !endpoint.is_ipv4 && IN6_IS_ADDR_V4MAPPED(&endpoint.address);
    bool is_ipv4 = is_mapped || endpoint.is_ipv4;
    char text[INET6_ADDRSTRLEN];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &endpoint.address.s6_addr32[is_mapped ? 3 : 0], text,
              sizeof text);
    return format_string(is_ipv4 ? "%s%s:%u" : "%s[%s]:%u", prefix, text, endpoint.port);
}

static char *name_by_endpoints(struct endpoint own, struct endpoint peer)
{
    return peer.port ? format_endpoint("", peer) : format_endpoint(ON_LISTENER, own);
}

/* "0100007F:1538". The address is printed as 32-bit words in the machine's byte order. */
static bool parse_endpoint(struct text field, struct endpoint *endpoint)
{
    struct text address, port_text;
    uint64_t port, word;
    if (!text_split(field, ":", &address, &port_text) || !scan_hex(&port_text, &port) ||
        (address.length != HEX_DIGITS_IN_WORD && address.length != 2 * sizeof endpoint->address))
        return false;
    *endpoint =
        (struct endpoint){.is_ipv4 = address.length == HEX_DIGITS_IN_WORD, .port = (uint16_t)port};
    for (size_t i = 0; i < address.length / HEX_DIGITS_IN_WORD; i++) {
        struct text digits = {address.start + i * HEX_DIGITS_IN_WORD, HEX_DIGITS_IN_WORD};
        endpoint->address.s6_addr32[i] = scan_hex(&digits, &word) ? (uint32_t)word : 0;
    }
    return true;
}

/* "SLOT: LOCAL REMOTE STATE QUEUES TIMER RETRANSMITS UID TIMEOUTS INODE ..." */
char *socket_line_name(struct text line, uint64_t *inode)
{
    struct endpoint own, peer;
    scan_word(&line);
    if (!parse_endpoint(scan_word(&line), &own) || !parse_endpoint(scan_word(&line), &peer))
        return NULL;
    for (int i = 0; i <= FIELDS_BEFORE_INODE; i++)
        scan_word(&line);
    int64_t number;
    if (!scan_integer(&line, &number))
        return NULL;
    *inode = (uint64_t)number;
    return name_by_endpoints(own, peer);
}

/* `unnamed` leads from an inode to its wanted socket. */
static void read_table(const struct map *unnamed, pid_t tid, const struct socket_table *table)
{
    AUTO_FREE char *path = format_string("/proc/%d/net/%s", tid, table->file);
    AUTO_BUFFER struct buffer contents = {0};
    read_file(path, LARGEST_TABLE, &contents);
    for (struct lines lines = lines_of(buffer_text(&contents)); lines_next(&lines);) {
        uint64_t inode = 0;
        AUTO_FREE char *name = socket_line_name(lines.line, &inode);
        struct wanted_socket *wanted = map_pointer(unnamed, inode);
        if (wanted && !wanted->name)
            wanted->name = TAKE(name);
    }
}

static char *name_dumped_socket(const struct inet_diag_msg *socket)
{
    bool is_ipv4 = socket->idiag_family == AF_INET;
    struct endpoint own = {.is_ipv4 = is_ipv4, .port = ntohs(socket->id.idiag_sport)};
    struct endpoint peer = {.is_ipv4 = is_ipv4, .port = ntohs(socket->id.idiag_dport)};
    memcpy(&own.address, socket->id.idiag_src, sizeof own.address);
    memcpy(&peer.address, socket->id.idiag_dst, sizeof peer.address);
    return name_by_endpoints(own, peer);
}

/* False if the kernel has no sock_diag for that protocol. */
static bool dump_table(const struct map *unnamed, const struct socket_table *table)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {.header = {.nlmsg_len = sizeof request,
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                 .body = {.sdiag_family = table->family,
                          .sdiag_protocol = table->protocol,
                          .idiag_states = ~(1U << TCP_TIME_WAIT)}};
    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0 || send(netlink, &request, sizeof request, 0) != sizeof request)
        return false;
    AUTO_FREE struct nlmsghdr *part = must_malloc(LARGEST_DUMP_PART);
    /* The kernel makes each part while the one before is received. */
    for (ssize_t left; (left = recv(netlink, part, LARGEST_DUMP_PART, MSG_DONTWAIT)) > 0;) {
        for (struct nlmsghdr *at = part; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
            if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return at->nlmsg_type == NLMSG_DONE && *(const int *)NLMSG_DATA(at) == 0;
            const struct inet_diag_msg *socket = NLMSG_DATA(at);
            struct wanted_socket *wanted = map_pointer(unnamed, socket->idiag_inode);
            if (wanted && !wanted->name)
                wanted->name = name_dumped_socket(socket);
        }
    }
    return false;
}

struct unix_socket {
    char *path; /* or NULL */
    uint32_t peer;
    bool is_listening;
};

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

void sockets_look_up(wanted_socket_vector *sockets)
{
    CLEANUP(map_deinit) struct map unnamed = {0};
    CLEANUP(map_deinit) struct map searched = {0}; /* pairs of a network namespace and a table */
    vector_each (wanted, sockets)
        map_insert(&unnamed, wanted->inode)->pointer = wanted;
    vector_each (wanted, sockets) {
        AUTO_FREE char *link = format_string("/proc/%d/fd/%d", wanted->tid, wanted->descriptor);
        char protocol[32] = "";
        if (wanted->name ||
            getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1) < 0)
            continue;
        ino_t network = proc_namespace(wanted->tid, "net");
        if (!network)
            continue;
        if (starts_with(protocol, "UNIX"))
            wanted->name = name_unix_socket(wanted->inode);
        for (uint32_t i = 0; i < COUNT_OF(tables); i++) {
            if (strcmp(protocol, tables[i].protocol_name) != 0 ||
                map_insert(&searched, map_key_pair((uint32_t)network, i))->number++)
                continue;
            if (network != proc_namespace(getpid(), "net") || !dump_table(&unnamed, &tables[i]))
                read_table(&unnamed, wanted->tid, &tables[i]);
        }
    }
}
