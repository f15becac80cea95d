/*
 * TCP has no SO_PEERCRED, but both ends of a local connection are sockets of this kernel, and
 * sock_diag(7) finds a socket by its addresses and ports without any privilege. Three of its
 * answers name a user who is not the peer, and so count as no answer:
 *
 * - A socket that its process has closed lingers in FIN_WAIT or TIME_WAIT, and reads as root's.
 *   It has no inode.
 * - When no connection matches, the lookup gives any socket that listens on the peer's port.
 * - In a user namespace, all users who have no number there read as one, the overflow uid.
 */
#include "base/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/file.h"
#include "base/scan.h"

enum {
    MAX_PROC_FILE = 64 << 10,
    DEFAULT_OVERFLOW_UID = 65534,
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

bool all_users_are_mapped(void)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_file("/proc/self/uid_map", MAX_PROC_FILE, &contents))
        return false;
    struct text map = buffer_text(&contents);
    int64_t inside;
    int64_t outside;
    int64_t count;
    return scan_integer(&map, &inside) && scan_integer(&map, &outside) &&
           scan_integer(&map, &count) && count == UINT32_MAX;
}

static bool is_one_user(uid_t uid)
{
    AUTO_BUFFER struct buffer contents = {0};
    int64_t overflow_uid = DEFAULT_OVERFLOW_UID;
    if (read_file("/proc/sys/kernel/overflowuid", MAX_PROC_FILE, &contents)) {
        struct text number = buffer_text(&contents);
        scan_integer(&number, &overflow_uid);
    }
    return uid != overflow_uid || all_users_are_mapped();
}

/* The kernel matches IPv4 addresses with their mapped forms, so the two ends' families may differ.
 */
static struct inet_diag_sockid socket_id(const union endpoint *own, const union endpoint *peer)
{
    struct inet_diag_sockid id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (own->any.sa_family == AF_INET) {
        id.idiag_sport = own->ipv4.sin_port;
        id.idiag_dport = peer->ipv4.sin_port;
        id.idiag_src[0] = own->ipv4.sin_addr.s_addr;
        id.idiag_dst[0] = peer->ipv4.sin_addr.s_addr;
    } else {
        id.idiag_sport = own->ipv6.sin6_port;
        id.idiag_dport = peer->ipv6.sin6_port;
        id.idiag_if = own->ipv6.sin6_scope_id;
        memcpy(id.idiag_src, &own->ipv6.sin6_addr, sizeof id.idiag_src);
        memcpy(id.idiag_dst, &peer->ipv6.sin6_addr, sizeof id.idiag_dst);
    }
    return id;
}

static bool find_owner(const union endpoint *own, const union endpoint *peer, bool is_listener,
                       uid_t *owner)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof request,
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = (uint8_t)own->any.sa_family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_states = UINT32_MAX,
                 .id = socket_id(own, peer)},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply; /* the attributes that follow are cut off */
    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* The kernel has answered by the time that send returns. */
    if (netlink < 0 || send(netlink, &request, sizeof request, 0) != sizeof request ||
        recv(netlink, &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
        reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *owner = reply.body.idiag_uid;
    return reply.body.idiag_inode && (reply.body.idiag_state == TCP_LISTEN) == is_listener &&
           is_one_user(*owner);
}

bool socket_peer_owner(int connection, uid_t *owner)
{
    union endpoint here = {.ipv6 = {0}};
    union endpoint there = {.ipv6 = {0}};
    return getsockname(connection, &here.any, &(socklen_t){sizeof here}) == 0 &&
           getpeername(connection, &there.any, &(socklen_t){sizeof there}) == 0 &&
           find_owner(&there, &here, false, owner);
}

bool socket_listener_owner(int listener, uid_t *owner)
{
    union endpoint here = {.ipv6 = {0}};
    if (getsockname(listener, &here.any, &(socklen_t){sizeof here}) != 0)
        return false;
    /* No connection comes from port 0. The address makes the pair both mapped, or neither. */
    union endpoint no_peer = here;
    no_peer.ipv4.sin_port = 0; /* where sin6_port is, too */
    return find_owner(&here, &no_peer, true, owner);
}
